package watch

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/budget"
	"excise.dev/excise/internal/kube"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 15 * time.Second
	// settled is how long a watch must have lasted for its end not to count as a failure.
	settled = time.Second
	// refusedRetry is when a feed that only fires triggers asks again for a watch that it may not have.
	refusedRetry = 10 * time.Minute
)

var errFull = errors.New("there is no room for another object")

// feed follows the objects of one query, and mirrors those that a subscriber selects. It is not client-go's
// informer, which holds a whole list before it trims the objects, logs the server's errors, and does not tell when
// a broken watch has recovered.
type feed struct {
	client *kube.Client
	query  kube.Query
	stop   context.CancelFunc
	// widen is signalled when a subscriber has a selector that is not covered.
	widen chan struct{}
	// holding has room for objects, which take size bytes.
	holding *budget.Holding
	size    int64

	mu      sync.Mutex
	objects map[types.NamespacedName]*kube.Object
	// covered are the selectors all of whose matches are in objects, and refused those whose matches had no room.
	covered     selectors
	refused     map[string]error
	subscribers map[*Subscription]bool
	triggers    map[types.NamespacedName]map[*Trigger]bool
	live        bool
	err         error
}

func (f *feed) run(ctx context.Context) {
	defer f.holding.Set(0)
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
		if errors.Is(err, errFull) { // A list tells whose objects have no room.
			version, err = "", nil
			f.setState(false, nil)
		} else if errors.Is(err, kube.ErrRelist) {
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
		if f.triggers != nil && (kube.Failed(err, v1alpha1.ReasonForbidden) || kube.Failed(err, v1alpha1.ReasonInvalidSpec)) {
			pause = refusedRetry
		}
		delay = min(2*delay, lastRetry)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

type event struct {
	kind   apiwatch.EventType
	object *kube.Object
	err    error
}

// follow applies events until the watch ends, and returns the resourceVersion to go on from.
func (f *feed) follow(ctx context.Context, version string) (string, error) {
	if err := f.cover(ctx, true); err != nil {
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
			if err := f.cover(ctx, false); err != nil {
				return version, err
			}
		case e := <-events:
			if errors.Is(e.err, kube.ErrRelist) {
				return version, e.err
			} else if e.err != nil {
				return version, nil // A watch that ended is opened again.
			}
			if version = e.object.ResourceVersion; e.kind != apiwatch.Bookmark && !f.apply(e.kind, e.object) {
				return version, errFull
			}
		}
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
	for _, triggers := range f.triggers {
		for trigger := range triggers {
			if live || wasLive {
				trigger.fire()
			}
		}
	}
}
