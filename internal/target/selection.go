// Package target says which objects a removal selects, and which it must never touch.
package target

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Selection is a target, checked and compiled for the kind that it names.
type Selection struct {
	Resource kube.Resource

	spec   v1alpha1.Selection
	guards *Guards
	// namespace is the one namespace that is reached, or empty for several and for a cluster-scoped kind.
	namespace          string
	labels, namespaces labels.Selector
	fence              time.Time
	age                time.Duration
	where              *where
	deleting           bool
}

// Compile checks a removal's target against its kind and its account.
func Compile(removal v1alpha1.Removal, r kube.Resource, account kube.Account, guards *Guards, deleting bool) (*Selection, error) {
	spec := removal.GetTarget().Selection
	s := &Selection{Resource: r, spec: spec, guards: guards, deleting: deleting}
	if r.Namespaced && !spec.AllNamespaces && spec.NamespaceSelector == nil {
		s.namespace = cmp.Or(spec.Namespace, removal.GetNamespace())
	}
	if err := s.checkReach(account); err != nil {
		return nil, err
	}
	var err error
	if s.labels, err = selector("target.selector", spec.Selector); err != nil {
		return nil, err
	}
	if s.namespaces, err = selector("target.namespaceSelector", spec.NamespaceSelector); err != nil {
		return nil, err
	}
	if spec.CreatedBefore != "" {
		if s.fence, err = spec.CreatedBefore.Parse(); err != nil {
			return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "target.createdBefore: %v", err)
		}
	}
	if spec.OlderThan != "" {
		if s.age, err = spec.OlderThan.Parse(); err != nil {
			return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "target.olderThan: %v", err)
		}
	}
	if spec.Where != "" {
		if s.where, err = compileWhere(spec.Where); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Selection) checkReach(account kube.Account) error {
	spec, r := s.spec, s.Resource
	switch {
	case spec.Name == "" && spec.Selector == nil && !spec.All:
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "target needs one of name, selector and all: true")
	case account.ConfinedTo != "" && s.namespace != account.ConfinedTo:
		return kube.Failf(v1alpha1.ReasonNotAllowed,
			"without serviceAccountName a removal reaches only objects in its own namespace, %s, and nothing cluster-scoped; "+
				"name an account that may do more, or put the removal in namespace %s", account.ConfinedTo, s.guards.Namespace)
	case !r.Namespaced && (spec.Namespace != "" || spec.NamespaceSelector != nil || spec.AllNamespaces):
		return kube.Failf(v1alpha1.ReasonInvalidSpec,
			"%s is cluster-scoped; take namespace, namespaceSelector and allNamespaces out of target", r.Kind)
	case spec.All && s.deleting && r.IsContainer():
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "target.all never deletes a %s; use name or selector", r.Kind)
	case spec.Name == "" && spec.Namespace == "" && s.guards.isSystem(s.namespace):
		return kube.Failf(v1alpha1.ReasonProtected,
			"selector and all reach into namespace %s only when target.namespace names it; set namespace, namespaceSelector or allNamespaces",
			s.namespace)
	}
	return nil
}

func selector(field string, spec *v1alpha1.LabelSelector) (labels.Selector, error) {
	if spec == nil {
		return labels.Everything(), nil
	}
	standard := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for key, value := range spec.MatchLabels {
		standard.MatchLabels[key] = string(value)
	}
	for _, r := range spec.MatchExpressions {
		standard.MatchExpressions = append(standard.MatchExpressions, metav1.LabelSelectorRequirement(r))
	}
	compiled, err := metav1.LabelSelectorAsSelector(standard)
	if err != nil {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "%s: %v", field, err)
	}
	if compiled.Empty() {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "%s must not be empty", field)
	}
	return compiled, nil
}

// Named returns the one object that the target names, if it does not select among several.
func (s *Selection) Named() (*kube.Object, bool) {
	named := s.spec.Name != "" && (s.namespace != "" || !s.Resource.Namespaced)
	return &kube.Object{Namespace: s.namespace, Name: s.spec.Name, UID: s.spec.UID}, named
}

// Detail is how much of an object the selection needs.
func (s *Selection) Detail() kube.Detail {
	if s.where == nil {
		return kube.Detail{}
	}
	return s.where.detail
}

// Query lists the candidates in one namespace.
func (s *Selection) Query(namespace string, detail kube.Detail) kube.Query {
	return kube.Query{Resource: s.Resource, Namespace: namespace, Name: s.spec.Name, Labels: s.labels.String(), Detail: detail}
}

// Scope returns the one namespace to look in, which is empty for all. With a namespaceSelector there is none.
func (s *Selection) Scope() (string, bool) { return s.namespace, s.spec.NamespaceSelector == nil }

// Covers reports whether a Namespace is one that the namespaceSelector picks.
func (s *Selection) Covers(namespace *kube.Object) bool {
	return !s.guards.isSystem(namespace.Name) && s.namespaces.Matches(labels.Set(namespace.Labels))
}

// Namespaces returns the namespaces to look in. They are listed as the removal's account, which so learns no name
// that it could not have read.
func (s *Selection) Namespaces(ctx context.Context, account *kube.Client) ([]string, error) {
	if namespace, ok := s.Scope(); ok {
		return []string{namespace}, nil
	}
	var names []string
	_, err := account.List(ctx, kube.Query{Resource: kube.Namespaces, Labels: s.namespaces.String()}, func(o *kube.Object) bool {
		if s.Covers(o) {
			names = append(names, o.Name)
		}
		return true
	})
	return names, err
}

// Excludes says why the object, as it was read, is not selected, or "" if it is. The error is that of target.where
// on this object, which is then not selected either. Age is left to RipeAt.
func (s *Selection) Excludes(o *kube.Object) (string, error) {
	switch spec := s.spec; {
	case (s.namespace != "" && o.Namespace != s.namespace) || (s.namespace == "" && s.guards.isSystem(o.Namespace)):
		return "its namespace is out of reach", nil
	case (spec.Name != "" && o.Name != spec.Name) || (spec.UID != "" && o.UID != spec.UID):
		return "it is not the object that the target names", nil
	case !s.labels.Matches(labels.Set(o.Labels)):
		return "its labels do not match target.selector", nil
	case spec.CreatedBefore != "" && !o.Created.Before(s.fence.Truncate(time.Second)): // A creationTimestamp is cut to seconds.
		return "it was created at " + o.Created.UTC().Format(time.RFC3339) + ", not before target.createdBefore", nil
	case s.where == nil:
		return "", nil
	}
	holds, err := s.where.holds(s.Resource, o)
	if err != nil {
		return "target.where failed on it: " + err.Error(), err
	}
	if !holds {
		return "target.where is false for it", nil
	}
	return "", nil
}

// RipeAt is when the object is old enough, or zero if age does not matter.
func (s *Selection) RipeAt(o *kube.Object) time.Time {
	if s.spec.OlderThan == "" {
		return time.Time{}
	}
	return o.Created.Add(s.age)
}

// Guard is the check just before a write, of what can change without the object changing. It returns
// OutcomeProtected or OutcomeSkipped with the cause, or no outcome if the write may go ahead.
func (s *Selection) Guard(ctx context.Context, o *kube.Object) (v1alpha1.Outcome, string, error) {
	if why, err := s.guards.Protects(ctx, s.Resource, o, s.deleting); err != nil {
		return "", "", err
	} else if why != "" {
		return v1alpha1.OutcomeProtected, why, nil
	}
	if s.spec.NamespaceSelector == nil {
		return "", "", nil
	}
	// The cache can lag behind the list or watch that found the namespace, so only the server's word skips it.
	for _, reader := range []client.Reader{s.guards.Cache, s.guards.Live} {
		set, exists, err := namespaceLabels(ctx, reader, o.Namespace)
		if err != nil || (exists && s.namespaces.Matches(labels.Set(set))) {
			return "", "", err
		}
	}
	return v1alpha1.OutcomeSkipped, "its namespace no longer matches target.namespaceSelector", nil
}
