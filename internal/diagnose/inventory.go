package diagnose

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// The finalizers with which Kubernetes keeps a container until it is empty.
const (
	NamespaceFinalizer = "kubernetes"
	CRDFinalizer       = apiextensionsv1.CustomResourceCleanupFinalizer
)

const (
	surveyWorkers = 4
	// versionPatience bounds the first read of a kind with several versions. Behind a dead conversion webhook the
	// server can answer 429 for ever, with a long Retry-After.
	versionPatience = 3 * time.Second
)

// Content is an object inside a container.
type Content struct {
	Resource *kube.Resource
	Object   *kube.Object
	// Unconvertible is set when the object cannot be read in its preferred version, through which Kubernetes
	// would delete it. Resource is then a version that works.
	Unconvertible *kube.Failure
}

// Gap is a part of a container that could not be seen.
type Gap struct {
	Cause *kube.Failure
	// Aggregated names the APIService, when the gap was seen to be an aggregated API that is unavailable.
	Aggregated string
	kind       kube.Resource
}

// Inventory is what a container holds. Without gaps it is complete.
type Inventory struct {
	Objects []Content
	Gaps    []Gap
}

// HasPods reports whether any Pod is left. Kubernetes deletes nothing else in a namespace until none is.
func (i Inventory) HasPods() bool {
	return slices.ContainsFunc(i.Objects, func(c Content) bool { return c.Resource.Is(kube.Pods) })
}

// PodsUnknown reports whether the list of Pods failed for a cause that will pass.
func (i Inventory) PodsUnknown() bool {
	return slices.ContainsFunc(i.Gaps, func(g Gap) bool { return g.kind.Is(kube.Pods) && g.Cause.Reason != v1alpha1.ReasonForbidden })
}

// Contents lists what a Namespace or CustomResourceDefinition holds.
func (d *Diagnoser) Contents(ctx context.Context, r kube.Resource, container *kube.Object) Inventory {
	if r.Is(kube.Namespaces) {
		return d.survey(ctx, container.Name, func(*kube.Object) bool { return true })
	}
	versions, err := d.versionsOf(ctx, container)
	var contents []Content
	if err == nil {
		contents, err = d.listKind(ctx, versions, "", func(*kube.Object) bool { return true })
	}
	if err != nil {
		return Inventory{Gaps: []Gap{{Cause: kube.FailureOf(err)}}}
	}
	return Inventory{Objects: contents}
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
		return nil, kube.Failf(v1alpha1.ReasonUnknownKind, "%s serves no version, so its objects cannot be seen; serve one", crd.Name)
	}
	return versions, nil
}

func (d *Diagnoser) catalog(ctx context.Context) (kube.Catalog, error) {
	return remember(&d.memo, "", func() (kube.Catalog, error) { return d.client.Discover(ctx) })
}

// Unserved reports whether the server was seen to offer a kind in no version at all.
func (d *Diagnoser) Unserved(ctx context.Context, r kube.Resource) bool {
	catalog, err := d.catalog(ctx)
	return err == nil &&
		!slices.ContainsFunc(catalog.Unavailable, func(gv schema.GroupVersion) bool { return gv.Group == r.Group }) &&
		!slices.ContainsFunc(catalog.Kinds, func(kind kube.Served) bool { return kind.Versions[0].Is(r) })
}

// survey lists every kind that can be deleted, in one namespace or everywhere.
func (d *Diagnoser) survey(ctx context.Context, namespace string, keep func(*kube.Object) bool) Inventory {
	catalog, err := d.catalog(ctx)
	if err != nil {
		return Inventory{Gaps: []Gap{{Cause: kube.FailureOf(err)}}}
	}
	var (
		inventory Inventory
		mu        sync.Mutex
		group     errgroup.Group
	)
	for _, gv := range catalog.Unavailable {
		inventory.Gaps = append(inventory.Gaps, d.unavailable(ctx, gv))
	}
	group.SetLimit(surveyWorkers)
	for _, kind := range catalog.Kinds {
		if (namespace != "" && !kind.Versions[0].Namespaced) || !slices.Contains(kind.Verbs, "delete") {
			continue
		}
		group.Go(func() error {
			contents, err := d.listKind(ctx, kind.Versions, namespace, keep)
			gap := d.gapFor(ctx, kind.Versions[0], err)
			mu.Lock()
			defer mu.Unlock()
			inventory.Objects = append(inventory.Objects, contents...)
			if gap != nil {
				inventory.Gaps = append(inventory.Gaps, *gap)
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are gaps.
	inventory.tidy()
	return inventory
}

// tidy orders the inventory, and drops the second sight of objects that two groups serve, as with Events.
func (i *Inventory) tidy() {
	slices.SortFunc(i.Gaps, func(a, b Gap) int { return cmp.Compare(a.Cause.Message, b.Cause.Message) })
	slices.SortStableFunc(i.Objects, func(a, b Content) int {
		return cmp.Or(cmp.Compare(a.Resource.Group, b.Resource.Group), cmp.Compare(a.Resource.Kind, b.Resource.Kind))
	})
	seen := make(map[types.UID]bool, len(i.Objects))
	i.Objects = slices.DeleteFunc(i.Objects, func(c Content) bool {
		again := seen[c.Object.UID] && c.Object.UID != ""
		seen[c.Object.UID] = true
		return again
	})
}

// listKind lists a kind through the first of its versions that can be read.
func (d *Diagnoser) listKind(ctx context.Context, versions []kube.Resource, namespace string, keep func(*kube.Object) bool) ([]Content, error) {
	r, unconvertible, err := d.readableVersion(ctx, versions, namespace)
	if err != nil {
		return nil, err
	}
	var contents []Content
	_, err = d.client.List(ctx, kube.Query{Resource: r, Namespace: namespace}, func(o *kube.Object) bool {
		if keep(o) {
			contents = append(contents, Content{Resource: &r, Object: o, Unconvertible: unconvertible})
		}
		return true
	})
	return contents, err
}

func (d *Diagnoser) readableVersion(ctx context.Context, versions []kube.Resource, namespace string) (kube.Resource, *kube.Failure, error) {
	if len(versions) == 1 {
		return versions[0], nil, nil
	}
	_, failure := d.sample(ctx, versions[0], namespace)
	if failure == nil || kube.Failed(failure, v1alpha1.ReasonForbidden) {
		return versions[0], nil, failure
	}
	for _, r := range versions[1:] {
		o, err := d.sample(ctx, r, namespace)
		if err != nil {
			continue
		}
		if o != nil {
			// A read of one object shows whether conversion is really what failed.
			if _, err = d.client.Get(ctx, versions[0], o.Key(), kube.Detail{}); kube.Failed(err, v1alpha1.ReasonWebhookUnavailable) {
				return r, kube.FailureOf(err), nil
			}
		}
		return r, nil, nil
	}
	return kube.Resource{}, nil, failure
}

// sample reads the first object of a kind. A list alone can be served from a cache that was filled while
// conversion still worked.
func (d *Diagnoser) sample(ctx context.Context, r kube.Resource, namespace string) (*kube.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, versionPatience)
	defer cancel()
	var first *kube.Object
	_, err := d.client.List(ctx, kube.Query{Resource: r, Namespace: namespace}, func(o *kube.Object) bool {
		first = o
		return false
	})
	if err != nil || first == nil {
		return nil, err
	}
	_, err = d.client.Get(ctx, r, first.Key(), kube.Detail{})
	if errors.Is(err, kube.ErrNotFound) || kube.Failed(err, v1alpha1.ReasonForbidden) {
		err = nil
	}
	return first, err
}

func (d *Diagnoser) gapFor(ctx context.Context, r kube.Resource, err error) *Gap {
	if err == nil {
		return nil
	}
	c := kube.FailureOf(err)
	if slices.ContainsFunc(c.Blockers, func(b v1alpha1.Blocker) bool { return b.Kind == kube.APIServices.Kind }) {
		return new(d.unavailable(ctx, r.GroupVersion()))
	}
	return &Gap{Cause: c, kind: r}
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
