package inventory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"excise.dev/excise/internal/budget"
	"excise.dev/excise/internal/kube"
)

const (
	// fewNamespaces is how many namespaces a run looks into one by one. For more, it looks at all of them together.
	fewNamespaces = 3
	// InteractiveLists is how many kinds are listed at once for a person. Most lists are empty, so they take a round trip and little else.
	InteractiveLists = 32
	// sharedLists is that for the operator, whose runs share the server and the memory.
	sharedLists = 8
)

// Mirrors are shared by the runs of one account, and never between accounts.
type Mirrors struct {
	memory  *budget.Budget
	limited sync.Map
	// lists is how many kinds a reader lists at once.
	lists int
	// still is true if a kind is listed once, and never followed.
	still bool

	mu  sync.Mutex
	all map[scope]*mirror
}

// NewMirrors returns mirrors that hold no more than memory grants.
func NewMirrors(memory *budget.Budget) *Mirrors {
	return &Mirrors{memory: memory, lists: sharedLists, all: map[scope]*mirror{}}
}

// NewInteractiveMirrors returns mirrors for a person's runs. A preview writes nothing, so one look serves for all of it.
func NewInteractiveMirrors(preview bool) *Mirrors {
	return &Mirrors{lists: InteractiveLists, still: preview, all: map[scope]*mirror{}}
}

// View is the one look that serves a whole run. It is current whenever a Scene is taken from it.
type View struct {
	mirrors *Mirrors
	rights  *rights
	opened  time.Time
	depth   depth
	// wide is true for a run that reaches beyond one namespace, and follow for one that will ask again and again.
	wide, follow atomic.Bool

	// These are guarded by the lock of mirrors.
	held map[scope]*mirror
	// planned are the namespaces that the run was known to look into before its first look, and others the first few besides.
	planned, others sets.Set[string]
}

// Open returns a view, which sends no request until it is asked. With held it also knows what has a finalizer.
func (m *Mirrors) Open(held bool) *View {
	v := &View{
		mirrors: m, rights: newRights(&m.limited), opened: time.Now(), depth: keepDependents,
		held: map[scope]*mirror{}, others: sets.New[string](),
	}
	if m.still { // Another run's look is as good.
		v.opened = time.Time{}
	}
	if held {
		v.depth = keepHeld
	}
	return v
}

// Widen says that the run reaches beyond one namespace.
func (v *View) Widen() { v.wide.Store(true) }

// Follow says that the run will ask for a long time.
func (v *View) Follow() { v.follow.Store(!v.mirrors.still) }

// ExpectInside says which namespaces the run will look into, so that its look at the cluster can keep their contents.
func (v *View) ExpectInside(namespaces sets.Set[string]) {
	v.mirrors.mu.Lock()
	defer v.mirrors.mu.Unlock()
	v.planned = namespaces
}

// looksInto notes namespaces that the look at the cluster has not kept, and reports whether there have been many.
func (v *View) looksInto(namespaces ...string) (many bool) {
	v.mirrors.mu.Lock()
	defer v.mirrors.mu.Unlock()
	if len(v.others) <= fewNamespaces {
		v.others.Insert(namespaces...)
	}
	return len(v.others) > fewNamespaces
}

// keepsWhole reports whether the look at the cluster has all the objects of a namespace that the run planned to look into.
// It has not if another run began that look.
func (v *View) keepsWhole(account kube.Account, namespace string) bool {
	v.mirrors.mu.Lock()
	planned := v.planned
	v.mirrors.mu.Unlock()
	if !planned.Has(namespace) {
		return false
	}
	if v.mirror(scope{account: account, depth: v.depth}).whole.Has(namespace) {
		return true
	}
	if !v.looksInto() {
		v.looksInto(planned.UnsortedList()...)
	}
	return false
}

// Close ends the mirrors that no other run holds.
func (v *View) Close() {
	v.mirrors.mu.Lock()
	defer v.mirrors.mu.Unlock()
	for s, m := range v.held {
		m.views--
		if m.views == 0 {
			delete(v.mirrors.all, s)
			m.mu.Lock()
			m.clear()
			m.mu.Unlock()
		}
	}
	clear(v.held)
}

func (v *View) mirror(s scope) *mirror {
	v.mirrors.mu.Lock()
	defer v.mirrors.mu.Unlock()
	if v.held[s] == nil {
		if v.mirrors.all[s] == nil {
			v.mirrors.all[s] = newMirror(s, v.mirrors.memory.Open(s.account.Tenant()))
			if s == (scope{account: s.account, depth: v.depth}) {
				v.mirrors.all[s].whole = v.planned
			}
		}
		v.held[s] = v.mirrors.all[s]
		v.held[s].views++
	}
	return v.held[s]
}

// since is the time as of which a look must be current: never from before the run, and at most a moment ago.
func (v *View) since() time.Time {
	if recently := time.Now().Add(-listLasts); recently.After(v.opened) && !v.mirrors.still {
		return recently
	}
	return v.opened
}

// unchanged returns where Collect keeps what it makes of a kind until that changes, or nil if no change would be seen.
// Unless the run follows the cluster, it only draws on a look that is there already.
func (v *View) unchanged(ctx context.Context, r *Reader, kind kube.Resource, namespace string) (m *mirror, k *mirroredKind) {
	if v == nil {
		return nil, nil
	}
	own := scope{account: r.Client.Account(), namespace: namespace, depth: v.depth}
	everywhere := scope{account: own.account, depth: v.depth}
	for _, s := range []scope{own, everywhere, {account: own.account, depth: keepAll}} {
		v.mirrors.mu.Lock()
		m = v.held[s]
		v.mirrors.mu.Unlock()
		if k = m.currentKind(kind, v.since()); k != nil {
			return m, k
		}
	}
	if !v.follow.Load() || namespace != "" {
		return nil, nil
	}
	m = v.mirror(scope{account: own.account, only: kind.GroupResource().String()})
	m.enter()
	defer m.leave()
	_ = m.refresh(ctx, r, [][]kube.Resource{{kind}}, v.since(), true) // Collect meets the same failure.
	return m, m.currentKind(kind, v.since())
}

func (m *mirror) currentKind(kind kube.Resource, since time.Time) *mirroredKind {
	if m == nil {
		return nil
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if k := m.kinds[kind.GroupResource()]; k.current(since, time.Now()) && k.gap == nil {
		return k
	}
	return nil
}

// collectOnce calls load only if the kind has objects, and has changed since load was last called for this name.
func collectOnce[T any](m *mirror, k *mirroredKind, name string, load func() ([]T, error)) ([]T, error) {
	m.mu.Lock()
	if k.collected == nil {
		k.collected = &sync.Map{}
	}
	memo, empty := k.collected, k.empty
	m.mu.Unlock()
	if empty {
		return nil, nil
	}
	if known, ok := memo.Load(memoKey[T](name)); ok {
		return known.([]T), nil //nolint:forcetypeassert // The key's type fixes the value's.
	}
	all, err := load()
	m.mu.Lock()
	defer m.mu.Unlock()
	size := int64(len(all)) * extractBytes
	if err == nil && k.collected == memo && !k.dropped && m.memory.Add(size) == nil {
		memo.Store(memoKey[T](name), all)
		k.collectedBytes += size
	}
	return all, err
}
