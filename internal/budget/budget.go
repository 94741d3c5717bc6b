// Package budget bounds the memory that the removals of each namespace may hold on to.
package budget

import (
	"sync"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	// smallHolding is always granted, so that a removal of a few objects works beside any other.
	smallHolding = 64 << 10
	// A namespace that holds no more than one part in modestShare of its limit does not answer for the others' total.
	modestShare = 16
)

// Budget is what may be held, in bytes. A nil budget grants everything.
type Budget struct {
	perNamespace, inAll int64

	mu    sync.Mutex
	held  map[string]int64
	total int64
}

// New returns a budget, or nil if perNamespace is zero. With inAll zero, only each namespace is limited.
func New(perNamespace, inAll int64) *Budget {
	if perNamespace == 0 {
		return nil
	}
	return &Budget{perNamespace: perNamespace, inAll: inAll, held: map[string]int64{}}
}

// Holding is what one run or watch keeps. Its owner sets it to zero at the end.
type Holding struct {
	budget    *Budget
	namespace string
	bytes     int64
}

// Open returns an empty holding, which counts toward a namespace's limit.
func (b *Budget) Open(namespace string) *Holding { return &Holding{budget: b, namespace: namespace} }

// Request asks to hold this much from now on. If that is refused, the holding stays as it was.
func (h *Holding) Request(bytes int64) error {
	return h.request(func(int64) int64 { return bytes })
}

// Add asks to hold this much more.
func (h *Holding) Add(bytes int64) error {
	return h.request(func(held int64) int64 { return held + bytes })
}

// Release gives back a part of what is held.
func (h *Holding) Release(bytes int64) { _ = h.Add(-bytes) } // Less is always granted.

func (h *Holding) request(wanted func(held int64) int64) error {
	b := h.budget
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	bytes := wanted(h.bytes)
	switch more := bytes - h.bytes; {
	case more <= 0 || bytes <= smallHolding:
	case b.held[h.namespace]+more > b.perNamespace:
		return tooLarge("the removals of namespace "+h.namespace, b.perNamespace)
	case b.inAll > 0 && b.total+more > b.inAll && b.held[h.namespace]+more > b.perNamespace/modestShare:
		return tooLarge("all removals together", b.inAll)
	}
	h.set(bytes)
	return nil
}

// Set records what is held already, whatever the limits.
func (h *Holding) Set(bytes int64) {
	if b := h.budget; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		h.set(bytes)
	}
}

func (h *Holding) set(bytes int64) {
	b, more := h.budget, bytes-h.bytes
	h.bytes, b.total = bytes, b.total+more
	if b.held[h.namespace] += more; b.held[h.namespace] == 0 {
		delete(b.held, h.namespace)
	}
}

func tooLarge(who string, limit int64) error {
	return kube.Failf(v1alpha1.ReasonTooLarge, "its objects would take %s past %d MiB of the operator's memory; "+
		"narrow the target with a selector, delete other removals, or raise the operator's memory limit", who, limit>>20)
}
