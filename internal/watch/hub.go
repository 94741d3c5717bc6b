// Package watch keeps the watches that wake runs. Runs of one account share a watch; accounts never do.
package watch

import (
	"cmp"
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/budget"
	"excise.dev/excise/internal/kube"
)

type feedKey struct {
	account kube.Account
	query   kube.Query
	// predicate stands in for that of the query, so that rules with the same expressions share a watch.
	predicate string
	triggers  bool
}

// Hub starts a watch for its first user and stops it with the last.
type Hub struct {
	connector *kube.Connector
	memory    *budget.Budget
	mu        sync.Mutex
	feeds     map[feedKey]*feed
}

// NewHub returns a hub whose watches impersonate through connector, and hold no more than memory grants.
func NewHub(connector *kube.Connector, memory *budget.Budget) *Hub {
	return &Hub{connector: connector, memory: memory, feeds: map[feedKey]*feed{}}
}

// Len is the number of watches that standing rules have.
func (h *Hub) Len() (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key := range h.feeds {
		if !key.triggers {
			n++
		}
	}
	return n
}

// join has add put a user on a feed, which is started if need be.
func (h *Hub) join(key feedKey, query kube.Query, add func(*feed)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[key]
	if f == nil {
		ctx, stop := context.WithCancel(context.Background())
		f = &feed{client: h.connector.As(key.account, "watch"), query: query, stop: stop, widen: make(chan struct{}, 1),
			holding: h.memory.Open(key.account.Tenant()), refused: map[string]error{}, subscribers: map[*Subscription]bool{}}
		if h.feeds[key] = f; key.triggers {
			f.triggers = map[types.NamespacedName]map[*Trigger]bool{}
		}
		defer func() { go f.run(ctx) }()
	}
	f.edit(add)
}

// leave has remove take a user off a feed, which is stopped if that was the last.
func (h *Hub) leave(key feedKey, f *feed, remove func(*feed)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f.edit(remove) && h.feeds[key] == f {
		f.stop()
		delete(h.feeds, key)
	}
}

func (f *feed) edit(change func(*feed)) (unused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f)
	select {
	case f.widen <- struct{}{}:
	default:
	}
	return len(f.subscribers) == 0 && len(f.triggers) == 0
}

// Subscribe follows the objects of a query, and calls wake, which must not block, when there is news. Rules that
// differ only in their labels share a watch, unless they have a predicate, which is not spent on other objects.
func (h *Hub) Subscribe(account kube.Account, query kube.Query, wake func()) *Subscription {
	s := &Subscription{hub: h, selector: labels.Everything(), wake: wake, everything: true}
	if selector, err := labels.Parse(query.Labels); err == nil && query.Detail.Predicate == nil {
		s.selector, query.Labels = selector, ""
	}
	s.key = feedKey{account: account, query: query}
	if p := query.Detail.Predicate; p != nil {
		s.key.query.Detail.Predicate, s.key.predicate = nil, p.String()
	}
	h.join(s.key, query, func(f *feed) { s.feed, f.subscribers[s] = f, true })
	return s
}

// Subscription is one rule's view of a watch.
type Subscription struct {
	hub      *Hub
	key      feedKey
	feed     *feed
	selector labels.Selector
	wake     func()

	// These are guarded by the feed's lock.
	changed    map[types.NamespacedName]struct{}
	everything bool
}

// Change is the present state of a name. Object is nil when it is gone, or no longer selected.
type Change struct {
	Key    types.NamespacedName
	Object *kube.Object
}

func (s *Subscription) selects(o *kube.Object) bool {
	return o != nil && s.selector.Matches(labels.Set(o.Labels))
}

// Changes returns what has changed since the last call; at first, everything. The view is current only if live is
// true. Otherwise the watch is starting or, with an error, broken and being retried.
func (s *Subscription) Changes() (changes []Change, live bool, err error) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if text := s.selector.String(); f.covered[text] == nil {
		return nil, false, cmp.Or(f.refused[text], f.err)
	}
	if s.everything {
		for key, o := range f.objects {
			if s.selects(o) {
				changes = append(changes, Change{key, o})
			}
		}
	}
	for key := range s.changed {
		if o := f.objects[key]; !s.selects(o) {
			changes = append(changes, Change{Key: key})
		} else if !s.everything {
			changes = append(changes, Change{key, o})
		}
	}
	s.changed, s.everything = nil, false
	return changes, f.live, f.err
}

// Backlog is about how many objects the next call of Changes will look at.
func (s *Subscription) Backlog() int {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.everything {
		return len(s.feed.objects)
	}
	return len(s.changed)
}

// Rewind makes the next call of Changes return everything again.
func (s *Subscription) Rewind() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.everything = true
}

// Repeat makes the next call of Changes return one name again.
func (s *Subscription) Repeat(key types.NamespacedName) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.changed == nil {
		s.changed = map[types.NamespacedName]struct{}{}
	}
	s.changed[key] = struct{}{}
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.hub.leave(s.key, s.feed, func(f *feed) { delete(f.subscribers, s) })
}

// Trigger tells a run that waits for one object when to look at it again. No object is kept for it.
type Trigger struct {
	hub  *Hub
	key  feedKey
	feed *feed
	name types.NamespacedName
	fire func()
}

// Trigger calls fire, which must not block, when the object changes, and when the trigger has become armed or is no longer.
func (h *Hub) Trigger(account kube.Account, r kube.Resource, name types.NamespacedName, fire func()) *Trigger {
	key := feedKey{account: account, query: kube.Query{Resource: r, Namespace: name.Namespace}, triggers: true}
	a := &Trigger{hub: h, name: name, fire: fire, key: key}
	h.join(a.key, a.key.query, func(f *feed) {
		if a.feed = f; f.triggers[name] == nil {
			f.triggers[name] = map[*Trigger]bool{}
		}
		if f.triggers[name][a] = true; f.live {
			fire()
		}
	})
	return a
}

// Armed reports whether a change to the object would be heard of. It is false where the account may not watch.
func (a *Trigger) Armed() bool {
	a.feed.mu.Lock()
	defer a.feed.mu.Unlock()
	return a.feed.live
}

// Close ends the trigger.
func (a *Trigger) Close() {
	a.hub.leave(a.key, a.feed, func(f *feed) {
		if delete(f.triggers[a.name], a); len(f.triggers[a.name]) == 0 {
			delete(f.triggers, a.name)
		}
	})
}
