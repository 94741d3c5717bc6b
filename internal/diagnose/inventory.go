package diagnose

import (
	"cmp"
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// The finalizers with which Kubernetes keeps a container until it is empty.
const (
	NamespaceFinalizer = "kubernetes"
	CRDFinalizer       = apiextensionsv1.CustomResourceCleanupFinalizer
)

// Content is an object inside a container.
type Content struct {
	Resource *kube.Resource
	Object   *kube.Object
	// Unconvertible is set when the object cannot be read in its preferred version, through which Kubernetes
	// would delete it. Resource is then a version that works.
	Unconvertible *kube.Failure
}

// Ref identifies the object.
func (c Content) Ref() v1alpha1.ObjectReference { return c.Resource.Ref(c.Object) }

func (c Content) blocker(message string) v1alpha1.Blocker {
	return v1alpha1.Blocker{Kind: c.Resource.Kind, Namespace: c.Object.Namespace, Name: c.Object.Name, Message: message}
}

// Gap is a part of a container that could not be seen.
type Gap struct {
	Cause *kube.Failure
	// Aggregated names the APIService, when the gap was seen to be an aggregated API that is unavailable.
	Aggregated string
	// versions are those of the kind that could not be listed, if it is known.
	versions []kube.Resource
}

// IsOf reports whether the gap is that of a kind.
func (g Gap) IsOf(r kube.Resource) bool { return len(g.versions) > 0 && g.versions[0].Is(r) }

// Inventory is what a container holds. Without gaps it is complete.
type Inventory struct {
	Objects []Content
	Gaps    []Gap
	// container is set by Contents.
	container Content
}

// HasPods reports whether any Pod is left. Kubernetes deletes nothing else in a namespace until none is.
func (i Inventory) HasPods() bool {
	return slices.ContainsFunc(i.Objects, func(c Content) bool { return c.Resource.Is(kube.Pods) })
}

// PodsUnknown reports whether the list of Pods failed for a cause that will pass.
func (i Inventory) PodsUnknown() bool {
	return slices.ContainsFunc(i.Gaps, func(g Gap) bool { return g.IsOf(kube.Pods) && g.Cause.Reason != v1alpha1.ReasonForbidden })
}

// Contents lists what a Namespace or CustomResourceDefinition holds.
func (d *Diagnoser) Contents(ctx context.Context, r kube.Resource, container *kube.Object) Inventory {
	var inventory Inventory
	if r.Is(kube.CRDs) {
		versions, err := d.versionsOf(ctx, container)
		if err == nil {
			inventory.Objects, err = d.listKind(ctx, versions, Search{Keep: func(Content) bool { return true }})
		}
		if err != nil {
			inventory = Inventory{Gaps: []Gap{{Cause: kube.FailureOf(err)}}}
		}
	} else {
		inventory = d.survey(ctx, container.Name, false)
	}
	inventory.container = Content{Resource: &r, Object: container}
	return inventory
}

// versionsOf returns the served versions of a CRD's kind, the stored one first.
func (d *Diagnoser) versionsOf(ctx context.Context, container *kube.Object) ([]kube.Resource, error) {
	crd, err := kube.GetAs[apiextensionsv1.CustomResourceDefinition](ctx, d.client, kube.CRDs, container.Key())
	if err != nil {
		return nil, err
	}
	if crd.UID != container.UID {
		return nil, kube.ErrStale
	}
	var versions []kube.Resource
	for _, version := range crd.Spec.Versions {
		r := kube.Resource{
			GroupVersionResource: schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural},
			Kind:                 crd.Spec.Names.Kind, Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
		}
		if version.Served && version.Storage {
			versions = slices.Insert(versions, 0, r)
		} else if version.Served {
			versions = append(versions, r)
		}
	}
	if len(versions) == 0 {
		return nil, kube.Failf(v1alpha1.ReasonUnknownKind, "%s serves no version, so its objects cannot be seen; serve one", crd.Name).
			With(v1alpha1.Blocker{Kind: kube.CRDs.Kind, Name: crd.Name, Message: "it serves no version; set served: true on one in spec.versions"})
	}
	return versions, nil
}

func (d *Diagnoser) catalog(ctx context.Context) (kube.Catalog, error) {
	return remember(&d.memo, "", func() (kube.Catalog, error) { return d.client.Discover(ctx) })
}

// Unserved reports whether the server was seen to offer a kind in no version at all.
func (d *Diagnoser) Unserved(ctx context.Context, r kube.Resource) bool {
	catalog, err := d.catalog(ctx)
	return err == nil && catalog.Lacks(r.Group, r.Kind)
}

// tidy orders the inventory, and drops the second sight of objects that two groups serve, as with Events.
func (i *Inventory) tidy() {
	slices.SortFunc(i.Gaps, func(a, b Gap) int { return cmp.Compare(a.Cause.Message, b.Cause.Message) })
	slices.SortStableFunc(i.Objects, func(a, b Content) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Kind, b.Resource.Kind),
			cmp.Compare(a.Object.Namespace, b.Object.Namespace), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	seen := make(map[types.UID]bool, len(i.Objects))
	i.Objects = slices.DeleteFunc(i.Objects, func(c Content) bool {
		again := seen[c.Object.UID] && c.Object.UID != ""
		seen[c.Object.UID] = true
		return again
	})
}

func (d *Diagnoser) gapFor(ctx context.Context, versions []kube.Resource, err error) Gap {
	gap := Gap{Cause: kube.FailureOf(err)}
	if slices.ContainsFunc(gap.Cause.Blockers, func(b v1alpha1.Blocker) bool { return b.Kind == kube.APIServices.Kind }) {
		gap = d.unavailable(ctx, versions[0].GroupVersion())
	}
	gap.versions = versions
	return gap
}

// Unseen says what could not be listed, and why. With brief, the kinds that the account may not list share a line.
func Unseen(gaps []Gap, brief bool) []string {
	var lines, hidden []string
	for _, gap := range gaps {
		if brief && len(gap.versions) > 0 && isHidden(gap.Cause) {
			hidden = append(hidden, gap.versions[0].GroupResource().String())
		} else {
			lines = append(lines, gap.Cause.Message)
		}
	}
	slices.Sort(lines)
	slices.Sort(hidden)
	if hidden = slices.Compact(hidden); len(hidden) > 0 {
		lines = append(lines, "your account may not list "+words.List(hidden))
	}
	return slices.Compact(lines)
}

// apiService is the part of an APIService that tells an aggregated API from a built-in one.
type apiService struct {
	Spec struct {
		Service *struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"service"`
	} `json:"spec"`
	Status struct {
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
			Reason string `json:"reason"`
		} `json:"conditions"`
	} `json:"status"`
}

func (d *Diagnoser) unavailable(ctx context.Context, gv schema.GroupVersion) Gap {
	name := kube.APIServiceName(gv)
	service, err := remember(&d.memo, name, func() (*apiService, error) {
		return kube.GetAs[apiService](ctx, d.client, kube.APIServices, types.NamespacedName{Name: name})
	})
	var gap Gap
	message := "unavailable"
	if err == nil && service.Spec.Service != nil {
		for _, condition := range service.Status.Conditions {
			if condition.Type == "Available" && condition.Status != "True" {
				gap.Aggregated = name
				message += " (" + condition.Reason + ", Service " + service.Spec.Service.Namespace + "/" + service.Spec.Service.Name + ")"
			}
		}
	}
	message += ", so no namespace can finish; restore its server or, if that is gone for good: kubectl delete apiservice " + name
	gap.Cause = kube.Failf(v1alpha1.ReasonAPIUnavailable, "APIService %s is %s", name, message).
		With(v1alpha1.Blocker{Kind: kube.APIServices.Kind, Name: name, Message: message})
	return gap
}
