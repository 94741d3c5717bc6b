// Package watch keeps the watches that wake standing rules. Rules of one account share a watch; accounts never do.
package watch

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/kube"
)

type feedKey struct {
	account kube.Account
	query   kube.Query
	// predicate stands in for that of the query, so that rules with the same expressions share a watch.
	predicate string
}

// Hub starts a watch for its first subscriber and stops it with the last.
type Hub struct {
	connector *kube.Connector
	mu        sync.Mutex
	feeds     map[feedKey]*feed
}

// NewHub returns a hub whose watches impersonate through connector.
func NewHub(connector *kube.Connector) *Hub {
	return &Hub{connector: connector, feeds: map[feedKey]*feed{}}
}

// Len is the number of watches.
func (h *Hub) Len() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.feeds)
}

// Subscribe follows the objects of a query, and calls wake, which must not block, when there is news. Labels are
// left to the subscriber, so that rules with different selectors share a watch.
func (h *Hub) Subscribe(account kube.Account, query kube.Query, wake func()) *Subscription {
	query.Labels = ""
	key := feedKey{account: account, query: query}
	if p := query.Detail.Predicate; p != nil {
		key.query.Detail.Predicate, key.predicate = nil, p.String()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.feeds[key]
	if f == nil {
		ctx, stop := context.WithCancel(context.Background())
		f = &feed{client: h.connector.As(account, "watch"), query: query, stop: stop, subscribers: map[*Subscription]bool{}}
		h.feeds[key] = f
		go f.run(ctx)
	}
	s := &Subscription{hub: h, key: key, feed: f, wake: wake, everything: true}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers[s] = true
	return s
}

// Subscription is one rule's view of a watch.
type Subscription struct {
	hub  *Hub
	key  feedKey
	feed *feed
	wake func()

	// These are guarded by the feed's lock.
	changed    map[types.NamespacedName]struct{}
	everything bool
}

// Change is the present state of a name. Object is nil when it is gone.
type Change struct {
	Key    types.NamespacedName
	Object *kube.Object
}

// Changes returns what has changed since the last call; at first, everything. The view is current only if live is
// true. Otherwise the watch is starting or, with an error, broken and being retried.
func (s *Subscription) Changes() (changes []Change, live bool, err error) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.everything {
		changes = make([]Change, 0, len(f.objects))
		for key, o := range f.objects {
			changes = append(changes, Change{key, o})
		}
	}
	for key := range s.changed {
		if o := f.objects[key]; o == nil || !s.everything {
			changes = append(changes, Change{key, o})
		}
	}
	s.changed, s.everything = nil, false
	return changes, f.live, f.err
}

// Rewind makes the next call of Changes return everything again.
func (s *Subscription) Rewind() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.everything = true
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	delete(s.feed.subscribers, s)
	if len(s.feed.subscribers) == 0 && s.hub.feeds[s.key] == s.feed {
		s.feed.stop()
		delete(s.hub.feeds, s.key)
	}
}
