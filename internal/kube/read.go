package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// Query says which objects to list or watch.
type Query struct {
	Resource Resource
	// Namespace is empty for all namespaces, and for a cluster-scoped kind.
	Namespace string
	// Name, if set, is sent as a field selector, which RBAC with resourceNames allows.
	Name   string
	Labels string
	Detail Detail
}

func (q Query) request(verb, metadataAccept string) request {
	r := request{
		method: http.MethodGet, verb: verb, resource: q.Resource, namespace: q.Namespace,
		accept: metadataAccept, params: url.Values{},
	}
	if q.Detail.Full {
		r.accept = acceptJSON
	}
	if q.Name != "" {
		r.params.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", q.Name).String())
	}
	if q.Labels != "" {
		r.params.Set("labelSelector", q.Labels)
	}
	return r
}

// pageSize keeps a page to some tens of megabytes even where objects are as large as they can be.
func (q Query) pageSize() int {
	switch secrets := q.Resource.Is(Secrets); {
	case secrets && q.Detail.Full:
		return 32
	case secrets || q.Detail.Full:
		return 100
	default:
		return 500
	}
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, r Resource, key types.NamespacedName, d Detail) (*Object, error) {
	body, err := c.do(ctx, objectRequest(http.MethodGet, "get", r, &Object{Namespace: key.Namespace, Name: key.Name}, d))
	if err != nil {
		return nil, err
	}
	return decode(r, d, body)
}

// List hands each object to visit, until visit returns false, and returns the list's resourceVersion. A list that
// is cut short is an error.
func (c *Client) List(ctx context.Context, q Query, visit func(*Object) bool) (string, error) {
	return c.pages(ctx, q, func(item []byte) (bool, error) {
		o, err := decode(q.Resource, q.Detail, item)
		return err == nil && visit(o), err
	})
}

func (c *Client) pages(ctx context.Context, q Query, visit func(item []byte) (more bool, err error)) (string, error) {
	r := q.request("list", acceptMetadataList)
	r.params.Set("limit", strconv.Itoa(q.pageSize()))
	for {
		body, err := c.do(ctx, r)
		if err != nil {
			return "", err
		}
		page, err := unmarshal[struct {
			Metadata metav1.ListMeta   `json:"metadata"`
			Items    []json.RawMessage `json:"items"`
		}](body)
		if err != nil {
			return "", err
		}
		for _, item := range page.Items {
			if err := ctx.Err(); err != nil { // A predicate can take a while on each.
				return "", err
			}
			if more, err := visit(item); err != nil {
				return "", err
			} else if !more {
				return page.Metadata.ResourceVersion, nil
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		r.params.Set("continue", page.Metadata.Continue)
	}
}

var whole = Detail{Full: true, Body: true}

// GetAs reads one object into its Go type.
func GetAs[T any](ctx context.Context, c *Client, r Resource, key types.NamespacedName) (*T, error) {
	o, err := c.Get(ctx, r, key, whole)
	if err != nil {
		return nil, err
	}
	return BodyAs[T](o)
}

// ListAs hands each object of a namespace to visit, in its Go type.
func ListAs[T any](ctx context.Context, c *Client, r Resource, namespace string, visit func(*T)) error {
	var decodeErr error
	_, err := c.List(ctx, Query{Resource: r, Namespace: namespace, Detail: whole}, func(o *Object) bool {
		var typed *T
		if typed, decodeErr = BodyAs[T](o); decodeErr == nil {
			visit(typed)
		}
		return decodeErr == nil
	})
	if err != nil {
		return err
	}
	return decodeErr
}
