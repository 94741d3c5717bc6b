// Package target says which objects a removal selects, and which it must never touch.
package target

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Selection is a compiled target.
type Selection struct {
	spec    v1alpha1.Target
	account kube.Account
	guards  *Guards
	// namespace is the one namespace that is reached, or empty for several.
	namespace          string
	labels, namespaces labels.Selector
	fence              time.Time
	age                time.Duration
	where              *where
	deleting           bool
}

// Compile checks what can be checked of a removal's target without asking the server.
func Compile(removal v1alpha1.Removal, account kube.Account, guards *Guards, deleting bool) (*Selection, error) {
	spec := removal.GetTarget()
	s := &Selection{spec: spec, account: account, guards: guards, deleting: deleting}
	if !spec.AllNamespaces && spec.NamespaceSelector == nil {
		s.namespace = cmp.Or(spec.Namespace, removal.GetNamespace())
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

// Kinds finds the kinds that the target names, and checks the target against each.
func (s *Selection) Kinds(ctx context.Context, client *kube.Client) ([]*kube.Resource, error) {
	r, err := client.Resolve(ctx, s.spec.APIVersion, s.spec.Kind)
	if err != nil {
		return nil, err
	}
	return []*kube.Resource{&r}, s.checkKind(r)
}

func (s *Selection) checkKind(r kube.Resource) error {
	spec, account := s.spec, s.account
	namespace, _ := s.Scope(r)
	switch {
	case spec.Name == "" && spec.Selector == nil && !spec.All:
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "target needs one of name, selector and all: true")
	case account.ConfinedTo != "" && namespace != account.ConfinedTo:
		return kube.Failf(v1alpha1.ReasonNotAllowed,
			"without serviceAccountName a removal reaches only objects in its own namespace, %s, and nothing cluster-scoped; "+
				"name an account that may do more, or put the removal in namespace %s", account.ConfinedTo, s.guards.Namespace)
	case !r.Namespaced && (spec.Namespace != "" || spec.NamespaceSelector != nil || spec.AllNamespaces):
		return kube.Failf(v1alpha1.ReasonInvalidSpec,
			"%s is cluster-scoped; take namespace, namespaceSelector and allNamespaces out of target", r.Kind)
	case spec.All && s.deleting && r.IsContainer():
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "target.all never deletes a %s; use name or selector", r.Kind)
	case spec.Name == "" && spec.Namespace == "" && s.guards.isSystem(namespace):
		return kube.Failf(v1alpha1.ReasonProtected,
			"selector and all reach into namespace %s only when target.namespace names it; set namespace, namespaceSelector or allNamespaces",
			namespace)
	case s.where != nil && r.Is(kube.Secrets):
		return s.where.checkSecret()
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
func (s *Selection) Named(r kube.Resource) (*kube.Object, bool) {
	namespace, _ := s.Scope(r)
	return &kube.Object{Namespace: namespace, Name: s.spec.Name, UID: s.spec.UID}, s.spec.Name != "" && (namespace != "" || !r.Namespaced)
}

// Detail is how much of an object the selection needs.
func (s *Selection) Detail() kube.Detail {
	if s.where == nil {
		return kube.Detail{}
	}
	return kube.Detail{Full: s.where.full, Predicate: s.where}
}

// Query lists the candidates of one kind in one namespace.
func (s *Selection) Query(r kube.Resource, namespace string, detail kube.Detail) kube.Query {
	return kube.Query{Resource: r, Namespace: namespace, Name: s.spec.Name, Labels: s.labels.String(), Detail: detail}
}

// Scope returns the one namespace to look in, which is empty for all. With a namespaceSelector there is none.
func (s *Selection) Scope(r kube.Resource) (string, bool) {
	if !r.Namespaced {
		return "", true
	}
	return s.namespace, s.spec.NamespaceSelector == nil
}

// Covers reports whether a Namespace is one that the namespaceSelector picks.
func (s *Selection) Covers(namespace *kube.Object) bool {
	return !s.guards.isSystem(namespace.Name) && s.namespaces.Matches(labels.Set(namespace.Labels))
}

// Namespaces returns the namespaces to look in for a kind. They are listed as the removal's account, which so learns
// no name that it could not have read. A system namespace that matches goes into omitted.
func (s *Selection) Namespaces(ctx context.Context, client *kube.Client, r kube.Resource, omitted Omissions) ([]string, error) {
	if namespace, ok := s.Scope(r); ok {
		return []string{namespace}, nil
	}
	var names []string
	_, err := client.List(ctx, kube.Query{Resource: kube.Namespaces, Labels: s.namespaces.String()}, func(o *kube.Object) bool {
		if s.Covers(o) {
			names = append(names, o.Name)
		} else {
			omitted.Set(kube.Namespaces.Ref(o), Exclusion{notice: systemNamespace})
		}
		return true
	})
	return names, err
}

// Excludes says why the object, as it was read, is not selected. Age is left to EligibleAt.
func (s *Selection) Excludes(r kube.Resource, o *kube.Object) Exclusion {
	namespace, _ := s.Scope(r)
	switch spec := s.spec; {
	case namespace != "" && o.Namespace != namespace:
		return Exclusion{Why: "its namespace is out of reach"}
	case (spec.Name != "" && o.Name != spec.Name) || (spec.UID != "" && o.UID != spec.UID):
		return Exclusion{Why: "it is not the object that the target names"}
	case spec.Name == "" && kube.IsBackup(r, o):
		return Exclusion{Why: "it is a backup or a staged copy, which only its name selects"}
	case !s.labels.Matches(labels.Set(o.Labels)):
		return Exclusion{Why: "its labels do not match target.selector"}
	case spec.CreatedBefore != "" && !o.Created.Before(s.fence.Truncate(time.Second)): // A creationTimestamp is cut to seconds.
		return Exclusion{Why: "it was created at " + o.Created.UTC().Format(time.RFC3339) + ", not before target.createdBefore"}
	case s.where != nil && o.Verdict == nil:
		return Exclusion{Why: "target.where was not evaluated on it"}
	case s.where != nil && o.Verdict.Failed:
		return Exclusion{Why: o.Verdict.Excluded, notice: whereFailed}
	case s.where != nil && o.Verdict.Excluded != "":
		return Exclusion{Why: o.Verdict.Excluded}
	case namespace == "" && s.guards.isSystem(o.Namespace):
		return Exclusion{Why: "it is in a system namespace", IfWork: true, notice: systemObject}
	default:
		return Exclusion{}
	}
}

// EligibleAt is when the object is old enough, or zero if age does not matter.
func (s *Selection) EligibleAt(o *kube.Object) time.Time {
	if s.spec.OlderThan == "" {
		return time.Time{}
	}
	return o.Created.Add(s.age)
}

// CheckGuards is the check just before a write, of what can change without the object changing. It returns
// OutcomeProtected or OutcomeSkipped with the cause, or no outcome if the write may go ahead.
func (s *Selection) CheckGuards(ctx context.Context, r kube.Resource, o *kube.Object) (v1alpha1.Outcome, string, error) {
	if why, err := s.guards.Protects(ctx, r, o, s.deleting); err != nil {
		return "", "", err
	} else if why != "" {
		return v1alpha1.OutcomeProtected, why, nil
	}
	if _, fixed := s.Scope(r); fixed {
		return "", "", nil
	}
	// The cache can lag behind the list or watch that found the namespace, so only the server's word skips it.
	for _, live := range []bool{false, true} {
		set, exists, err := s.guards.NamespaceLabels(ctx, o.Namespace, live)
		if err != nil || (exists && s.namespaces.Matches(labels.Set(set))) {
			return "", "", err
		}
	}
	return v1alpha1.OutcomeSkipped, "its namespace no longer matches target.namespaceSelector", nil
}
