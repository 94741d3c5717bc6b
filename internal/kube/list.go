package kube

import (
	"context"
	"maps"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// pageItems is how many objects are asked for at once, and pageBytes about the most that is held of them.
	pageItems = 500
	pageBytes = 4 << 20
	// fullPageItems is the first page of objects that may be large.
	fullPageItems = 100
	// For each page the server walks all that is left of a list, so pages of one size would cost it the square of the length.
	// A page of a long list is therefore one part in pageShare of it, up to mostPageItems.
	pageShare     = 16
	mostPageItems = 5000
	// maxPageBytes is for a server that ignores the limit.
	maxPageBytes = 64 << 20
)

// List hands each object to visit, until visit returns false, and returns the list's resourceVersion. A list that
// is cut short is an error.
func (c *Client) List(ctx context.Context, q Query, visit func(*Object) bool) (string, error) {
	var labels map[string]string
	for p := (pager{client: c, query: q}); ; {
		objects, err := p.nextObjects(ctx)
		if err != nil {
			return "", err
		}
		for _, o := range objects {
			// Labels are the largest part of an object, and neighbours in a list, such as a workload's Pods, often agree.
			if o.Labels != nil && maps.Equal(o.Labels, labels) {
				o.Labels, o.sharesLabels = labels, true
			}
			labels = o.Labels
			if !visit(o) {
				return p.last.ResourceVersion, nil
			}
		}
		if p.last.Continue == "" {
			return p.last.ResourceVersion, nil
		}
	}
}

// ListEncoded is List for the objects as they were sent, a Secret's values included.
func (c *Client) ListEncoded(ctx context.Context, q Query, visit func(Encoded) (more bool, err error)) error {
	for p := (pager{client: c, query: q}); ; {
		items, err := p.next(ctx)
		for _, item := range items {
			if more, err := visit(item); !more || err != nil {
				return err
			}
		}
		if err != nil || p.last.Continue == "" {
			return err
		}
	}
}

// pager reads a list in pages that are bounded in bytes, whatever the size of the objects. It is not client-go's,
// which can only count them.
type pager struct {
	client *Client
	query  Query
	limit  int
	last   metav1.ListMeta
	// read counts the objects so far.
	read int
}

func (p *pager) nextObjects(ctx context.Context) ([]*Object, error) {
	if p.query.Detail.Predicate != nil {
		if err := p.client.Pages.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer p.client.Pages.Release(1)
	}
	items, err := p.next(ctx)
	objects := make([]*Object, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		objects[i], err = p.client.decodeFairly(ctx, p.query.Resource, p.query.Detail, items[i])
	}
	return objects, err
}

func (p *pager) next(ctx context.Context) ([]Encoded, error) {
	if p.limit == 0 {
		p.limit = p.query.firstPage()
	}
	r := p.query.request("list", p.query.Detail.accept(p.query.Resource, "List"))
	if p.last.Continue != "" {
		r.params.Set("continue", p.last.Continue)
	}
	for {
		var got page
		r.params.Set("limit", strconv.Itoa(p.limit))
		err := p.client.send(ctx, r, func(reply *http.Response) error {
			got = page{limit: p.limit}
			return got.read(r, reply)
		})
		if err != nil {
			p.client.connector.listFailed.Store(true)
			return nil, err
		}
		p.client.connector.listWorked.Store(true)
		if got.cut {
			p.limit = max(1, len(got.items)*3/4)
			continue
		}
		p.last, p.read = got.ListMeta, p.read+len(got.items)
		p.grow(got.bytes)
		return got.items, nil
	}
}

// grow raises the limit after a page that had room for more.
func (p *pager) grow(bytes int) {
	length := p.read + int(min(ptr.Deref(p.last.RemainingItemCount, 0), pageShare*mostPageItems))
	factor := min(max(1, pageBytes*2/3/max(bytes, 1)), pageItems/fullPageItems)
	p.limit = min(factor*p.limit, max(pageItems, length/pageShare), mostPageItems)
}
