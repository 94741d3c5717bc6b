package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// Query says which objects to list or watch.
type Query struct {
	Resource Resource
	// Namespace is empty for all namespaces, and for a cluster-scoped kind.
	Namespace string
	// Name, if set, is sent as a field selector, which RBAC with resourceNames allows.
	Name string
	// Fields is a field selector, for a query without a Name.
	Fields string
	Labels string
	Detail Detail
	// Limit, if set, is the size of the first page, for a caller that needs only a few objects.
	Limit int
}

func (q Query) request(verb, accept string) request {
	r := newRequest(verb, q.Resource, types.NamespacedName{Namespace: q.Namespace}, q.Detail)
	r.accept = accept
	if q.Name != "" {
		r.params.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", q.Name).String())
	} else if q.Fields != "" {
		r.params.Set("fieldSelector", q.Fields)
	}
	if q.Labels != "" {
		r.params.Set("labelSelector", q.Labels)
	}
	return r
}

// firstPage is how many objects to ask for while their size is unknown. The server builds all of a page that is dropped.
func (q Query) firstPage() int {
	if q.Limit > 0 {
		return q.Limit
	} else if q.Detail.Full || q.Resource.Is(Secrets) {
		return fullPageItems
	}
	return pageItems
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, r Resource, key types.NamespacedName, d Detail) (*Object, error) {
	body, err := c.do(ctx, newRequest("get", r, key, d))
	if err != nil {
		return nil, err
	}
	return c.decodeFairly(ctx, r, d, body)
}

// decodeFairly runs one predicate of a tenant at a time, since one can be costly.
func (c *Client) decodeFairly(ctx context.Context, r Resource, d Detail, body Encoded) (*Object, error) {
	if d.Predicate != nil {
		if err := c.Predicates.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer c.Predicates.Release(1)
	}
	return decode(r, d, body)
}

// GetAs reads one object into its Go type.
func GetAs[T any](ctx context.Context, c *Client, r Resource, key types.NamespacedName) (*T, error) {
	o, err := c.Get(ctx, r, key, Whole)
	if err != nil {
		return nil, err
	}
	return BodyAs[T](o)
}

// ListAs hands each object of a namespace to visit, in its Go type.
func ListAs[T any](ctx context.Context, c *Client, r Resource, namespace string, visit func(*T)) error {
	var decodeErr error
	_, err := c.List(ctx, Query{Resource: r, Namespace: namespace, Detail: Whole}, func(o *Object) bool {
		var typed *T
		typed, decodeErr = BodyAs[T](o)
		if decodeErr == nil {
			visit(typed)
		}
		return decodeErr == nil
	})
	if err != nil {
		return err
	}
	return decodeErr
}
