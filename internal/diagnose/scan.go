package diagnose

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// versionPatience bounds the first read of a kind with several versions. Behind a dead conversion webhook the
// server can answer 429 for ever, with a long Retry-After.
const versionPatience = 3 * time.Second

// Search says what a Scan looks for.
type Search struct {
	// Namespace is empty for every namespace and the cluster-scoped kinds.
	Namespace string
	// Detail, if set, says how much to read of each kind. Otherwise it is the metadata.
	Detail func(kube.Resource) kube.Detail
	// Keep is called for each object, from several goroutines.
	Keep func(Content) bool
}

// Scan lists every kind that can be deleted, side by side and in pages. A kind that fails is a gap; it is an error
// only when the server does not say which kinds there are.
func (d *Diagnoser) Scan(ctx context.Context, search Search) (Inventory, error) {
	catalog, err := d.catalog(ctx)
	if err != nil {
		return Inventory{}, err
	}
	var kinds [][]kube.Resource
	for _, kind := range catalog.Kinds {
		if (search.Namespace == "" || kind.Versions[0].Namespaced) && slices.Contains(kind.Verbs, "delete") {
			kinds = append(kinds, kind.Versions)
		}
	}
	inventory := d.listKinds(ctx, kinds, search)
	for _, gv := range catalog.Unavailable {
		inventory.Gaps = append(inventory.Gaps, d.unavailable(ctx, gv))
	}
	inventory.tidy()
	return inventory, nil
}

// survey is a Scan whose every failure is a gap. With ownedOnly it may leave out the objects that have no owner.
func (d *Diagnoser) survey(ctx context.Context, namespace string, ownedOnly bool) Inventory {
	if s := d.swept; s != nil && (s.whole[namespace] || (ownedOnly && (s.namespace == "" || s.namespace == namespace))) {
		return d.sweptIn(ctx, namespace)
	}
	inventory, err := d.Scan(ctx, Search{Namespace: namespace, Keep: func(c Content) bool { return !ownedOnly || len(c.Object.Owners) > 0 }})
	if err != nil {
		return Inventory{Gaps: []Gap{{Cause: kube.FailureOf(err)}}}
	}
	return inventory
}

func (d *Diagnoser) listKinds(ctx context.Context, kinds [][]kube.Resource, search Search) Inventory {
	var (
		inventory Inventory
		mu        sync.Mutex
		group     errgroup.Group
	)
	group.SetLimit(d.effort.lists)
	for _, versions := range kinds {
		group.Go(func() error {
			contents, err := d.listKind(ctx, versions, search)
			var gaps []Gap
			if err != nil {
				gaps = append(gaps, d.gapFor(ctx, versions, err))
			}
			mu.Lock()
			defer mu.Unlock()
			inventory.Objects, inventory.Gaps = append(inventory.Objects, contents...), append(inventory.Gaps, gaps...)
			return nil
		})
	}
	_ = group.Wait() // Failures are gaps.
	return inventory
}

// listKind lists a kind through the first of its versions that can be read. It gives up when no page has come for
// a while, so a long list may take its time and a dead API may not.
func (d *Diagnoser) listKind(ctx context.Context, versions []kube.Resource, search Search) ([]Content, error) {
	r, unconvertible, err := d.readableVersion(ctx, versions, search.Namespace)
	if err != nil {
		return nil, err
	}
	query := kube.Query{Resource: r, Namespace: search.Namespace}
	if search.Detail != nil {
		query.Detail = search.Detail(r)
	}
	listing, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(d.effort.patience, cancel)
	defer silence.Stop()
	var contents []Content
	_, err = d.client.List(listing, query, func(o *kube.Object) bool {
		silence.Reset(d.effort.patience)
		if content := (Content{Resource: &r, Object: o, Unconvertible: unconvertible}); search.Keep(content) {
			contents = append(contents, content)
		}
		return true
	})
	if err != nil && listing.Err() != nil && ctx.Err() == nil {
		failure := kube.Failf(v1alpha1.ReasonAPIUnavailable, "the list of %s got no answer within %s", r.GroupResource(), d.effort.patience)
		if r.Aggregated {
			failure = failure.With(v1alpha1.Blocker{Kind: kube.APIServices.Kind, Name: kube.APIServiceName(r.GroupVersion())})
		}
		err = failure
	}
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
