package watch

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 15 * time.Second
	// settled is how long a watch must have lasted for its end not to count as a failure.
	settled = time.Second
	// refusedRetry is when a feed that only rings alarms asks again for a watch that it may not have.
	refusedRetry = 10 * time.Minute
)

// feed follows the objects of one query, and mirrors those that a subscriber selects. It is not client-go's
// informer, which holds a whole list before it trims the objects, logs the server's errors, and does not tell when
// a broken watch has recovered.
type feed struct {
	client *kube.Client
	query  kube.Query
	stop   context.CancelFunc
	// widen is signalled when a subscriber has a selector that is not covered.
	widen chan struct{}

	mu      sync.Mutex
	objects map[types.NamespacedName]*kube.Object
	// covered are the selectors all of whose matches are in objects.
	covered     map[string]labels.Selector
	subscribers map[*Subscription]bool
	alarms      map[types.NamespacedName]map[*Alarm]bool
	live        bool
	err         error
}

func (f *feed) run(ctx context.Context) {
	version, delay := "", firstRetry
	for ctx.Err() == nil {
		var err error
		listed := version == ""
		if listed {
			version, err = f.relist(ctx)
		}
		start := time.Now()
		if err == nil {
			version, err = f.follow(ctx, version)
		}
		if errors.Is(err, kube.ErrRelist) {
			version, err = "", nil
			if listed && time.Since(start) < settled { // Another list may not help either, so the rules are told.
				err = kube.Failf(v1alpha1.ReasonAPIUnavailable, "the API server ends each watch on %s with an error", f.query.Resource.GroupResource())
			} else {
				f.setState(false, nil)
			}
		}
		if err == nil && time.Since(start) > settled {
			delay = firstRetry
			continue
		}
		pause := wait.Jitter(delay, 0.2)
		if err != nil {
			f.setState(false, err)
			pause = max(pause, kube.FailureOf(err).RetryAfter)
		}
		if f.alarms != nil && (kube.Failed(err, v1alpha1.ReasonForbidden) || kube.Failed(err, v1alpha1.ReasonInvalidSpec)) {
			pause = refusedRetry
		}
		delay = min(2*delay, lastRetry)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// uncovered returns the subscribers' selectors that are not in covered.
func (f *feed) uncovered(covered map[string]labels.Selector) map[string]labels.Selector {
	selectors := map[string]labels.Selector{}
	for s := range f.subscribers {
		if covered[s.selector.String()] == nil {
			selectors[s.selector.String()] = s.selector
		}
	}
	return selectors
}

func selects(selectors map[string]labels.Selector, o *kube.Object) bool {
	if v := o.Verdict; v != nil && v.Excluded != "" && !v.Failed {
		return false
	}
	for _, selector := range selectors {
		if selector.Matches(labels.Set(o.Labels)) {
			return true
		}
	}
	return false
}

// list returns the objects that any of the selectors match. Without one, it only learns the resourceVersion.
func (f *feed) list(ctx context.Context, selectors map[string]labels.Selector) (map[types.NamespacedName]*kube.Object, string, error) {
	query, objects := f.query, map[types.NamespacedName]*kube.Object{}
	if len(selectors) == 0 {
		query.Limit = 1
	}
	for selector := range selectors {
		if len(selectors) == 1 && selector != "" {
			query.Labels = selector
		}
	}
	version, err := f.client.List(ctx, query, func(o *kube.Object) bool {
		// Only this goroutine writes f.objects. Keeping what is unchanged saves holding everything twice.
		if known := f.objects[o.Key()]; known != nil && known.UID == o.UID && known.ResourceVersion == o.ResourceVersion {
			o = known
		}
		if selects(selectors, o) {
			objects[o.Key()] = o
		}
		return len(selectors) > 0
	})
	return objects, version, err
}

func (f *feed) relist(ctx context.Context) (string, error) {
	f.mu.Lock()
	selectors := f.uncovered(nil)
	f.mu.Unlock()
	objects, version, err := f.list(ctx, selectors)
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, o := range f.objects {
		if now := objects[key]; now != o {
			f.mark(key, o, now)
		}
	}
	f.objects, f.covered = objects, selectors
	for s := range f.subscribers {
		s.everything = true
	}
	return version, nil
}

// cover lists what new subscribers select, while the watch waits, and forgets what nobody selects any more.
func (f *feed) cover(ctx context.Context) error {
	f.mu.Lock()
	selectors, wanted := f.uncovered(f.covered), f.uncovered(nil)
	everything := f.covered[""] != nil
	f.mu.Unlock()
	var found map[types.NamespacedName]*kube.Object
	if len(selectors) > 0 && !everything {
		var err error
		if found, _, err = f.list(ctx, selectors); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(wanted) != len(f.covered)+len(selectors) {
		maps.DeleteFunc(f.objects, func(_ types.NamespacedName, o *kube.Object) bool { return !selects(wanted, o) })
	}
	f.covered = wanted
	for key, o := range found {
		f.mark(key, f.objects[key], o)
		f.objects[key] = o
	}
	for s := range f.subscribers {
		if selectors[s.selector.String()] != nil {
			s.everything = true
			s.wake()
		}
	}
	return nil
}

type event struct {
	kind   apiwatch.EventType
	object *kube.Object
	err    error
}

// follow applies events until the watch ends, and returns the resourceVersion to go on from.
func (f *feed) follow(ctx context.Context, version string) (string, error) {
	if err := f.cover(ctx); err != nil {
		return version, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.client.Watch(ctx, f.query, version)
	if err != nil {
		return version, err
	}
	defer stream.Close()
	f.setState(true, nil)
	events := make(chan event)
	go func() {
		for e := (event{}); e.err == nil; {
			e.kind, e.object, e.err = stream.Next(ctx)
			select {
			case events <- e:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return version, nil
		case <-f.widen:
			if err := f.cover(ctx); err != nil {
				return version, err
			}
		case e := <-events:
			if errors.Is(e.err, kube.ErrRelist) {
				return version, e.err
			} else if e.err != nil {
				return version, nil // A watch that ended is opened again.
			}
			if version = e.object.ResourceVersion; e.kind != apiwatch.Bookmark {
				f.apply(e.kind, e.object)
			}
		}
	}
}

func (f *feed) apply(kind apiwatch.EventType, o *kube.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := o.Key()
	for alarm := range f.alarms[key] {
		alarm.ring()
	}
	known := f.objects[key]
	switch {
	case known != nil && kube.Older(o.ResourceVersion, known.ResourceVersion): // A list has overtaken the watch.
	case kind != apiwatch.Deleted && selects(f.covered, o):
		f.objects[key] = o
		f.mark(key, known, o)
	case known != nil:
		delete(f.objects, key)
		f.mark(key, known, nil)
	}
}

// mark tells of a change those subscribers that select the object as it was or as it is.
func (f *feed) mark(key types.NamespacedName, before, after *kube.Object) {
	for s := range f.subscribers {
		if !s.selects(before) && !s.selects(after) {
			continue
		}
		if s.changed == nil {
			s.changed = map[types.NamespacedName]struct{}{}
			s.wake()
		}
		s.changed[key] = struct{}{}
	}
}

func (f *feed) setState(live bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if live && f.live {
		return
	}
	wasLive := f.live
	f.live, f.err = live, err
	for s := range f.subscribers {
		s.wake()
	}
	for _, alarms := range f.alarms {
		for alarm := range alarms {
			if live || wasLive {
				alarm.ring()
			}
		}
	}
}
