package inventory

import (
	"cmp"
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/budget"
	"excise.dev/excise/internal/kube"
)

// Reader looks at the cluster as one account. It remembers what it has read, so one serves for a few seconds and is
// then closed. Several goroutines may use it.
type Reader struct {
	Client *kube.Client
	// lists is how many kinds are listed at once, and patience how long a list may go without a page.
	lists    int
	patience time.Duration
	memory   *budget.Holding
	memo     sync.Map
	// view and rights are those of the run, if this is a removal's reader.
	view   *View
	rights *rights
}

// NewReader returns a reader for a removal, which shares the server and the memory with others.
func (v *View) NewReader(client *kube.Client) *Reader {
	memory := v.mirrors.memory.Open(client.Account().Tenant())
	return &Reader{Client: client, lists: v.mirrors.lists, patience: time.Minute, memory: memory, view: v, rights: v.rights}
}

// NewInteractive returns a reader for a person, who asks once and waits for the answer.
func NewInteractive(client *kube.Client) *Reader {
	return &Reader{Client: client, lists: InteractiveLists, patience: 10 * time.Second, memory: new(budget.Holding)}
}

// Close gives back the memory of all that was read.
func (r *Reader) Close() { r.memory.Set(0) }

type memoKey[T any] string

// Remember returns what load gave the first time that this name was asked for with this type.
func Remember[T any](r *Reader, name string, load func() (T, error)) (T, error) {
	type answer struct {
		known chan struct{}
		value T
		err   error
	}
	entry, asked := r.memo.Load(memoKey[T](name))
	if !asked {
		entry, asked = r.memo.LoadOrStore(memoKey[T](name), &answer{known: make(chan struct{})})
	}
	a := entry.(*answer) //nolint:forcetypeassert // The key's type fixes the value's.
	if !asked {
		a.value, a.err = load()
		close(a.known)
	}
	<-a.known // Behind the mutex of a sync.Once, a simulated clock would stand still.
	return a.value, a.err
}

// Catalog returns the kinds that the server offers.
func (r *Reader) Catalog(ctx context.Context) (kube.Catalog, error) {
	return Remember(r, "", func() (kube.Catalog, error) { return r.Client.Discover(ctx) })
}

// Get reads one object into its Go type, once.
func Get[T any](ctx context.Context, r *Reader, kind kube.Resource, key types.NamespacedName) (*T, error) {
	return Remember(r, kind.GroupResource().String()+" "+key.String(), func() (*T, error) {
		return kube.GetAs[T](ctx, r.Client, kind, key)
	})
}

// extractBytes is about what a caller of Collect keeps of an object.
const extractBytes = 512

// Collect lists the whole objects of a kind, once for each T, and keeps what extract makes of each. The namespace is
// empty for all. An object loses its body when extract returns, so that it may be kept.
func Collect[T any](
	ctx context.Context, r *Reader, kind kube.Resource, namespace string, extract func(*kube.Object) (T, error),
) ([]T, error) {
	return CollectWhere(ctx, r, kind, namespace, "", extract)
}

// CollectWhere is Collect for the objects that match a field selector.
func CollectWhere[T any](
	ctx context.Context, r *Reader, kind kube.Resource, namespace, fields string, extract func(*kube.Object) (T, error),
) ([]T, error) {
	if !kind.Namespaced {
		namespace = ""
	}
	name, asked := kind.GroupResource().String()+" "+namespace+" "+fields, right{"list", kind.GroupResource(), namespace}
	list := func() (all []T, failure error) {
		if err := r.rights.check(ctx, r.Client, asked); err != nil {
			return nil, err
		}
		query := kube.Query{Resource: kind, Namespace: namespace, Fields: fields, Detail: kube.Whole}
		_, err := r.Client.List(ctx, query, func(o *kube.Object) bool {
			kept, err := extract(o)
			all, o.Body = append(all, kept), nil
			failure = cmp.Or(err, r.memory.Add(extractBytes))
			return failure == nil
		})
		r.rights.note(r.Client, asked, err)
		return all, cmp.Or(err, failure)
	}
	return Remember(r, name, func() ([]T, error) {
		if m, k := r.view.unchanged(ctx, r, kind, namespace); k != nil {
			return collectOnce(m, k, name, list)
		}
		return list()
	})
}

// CollectAs is Collect for an extract that takes the object in its Go type too.
func CollectAs[Body, T any](
	ctx context.Context, r *Reader, kind kube.Resource, namespace string, extract func(*kube.Object, *Body) T,
) ([]T, error) {
	return Collect(ctx, r, kind, namespace, func(o *kube.Object) (kept T, err error) {
		body, err := kube.BodyAs[Body](o)
		if err == nil {
			kept = extract(o, body)
		}
		return kept, err
	})
}
