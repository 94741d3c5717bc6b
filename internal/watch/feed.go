package watch

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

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
)

// feed mirrors the objects of one query. It is not client-go's informer, which holds a whole list before it trims
// the objects, logs the server's errors, and does not tell when a broken watch has recovered.
type feed struct {
	client *kube.Client
	query  kube.Query
	stop   context.CancelFunc

	mu          sync.Mutex
	objects     map[types.NamespacedName]*kube.Object
	subscribers map[*Subscription]bool
	live        bool
	err         error
}

func (f *feed) run(ctx context.Context) {
	version, delay := "", firstRetry
	for ctx.Err() == nil {
		var err error
		listed := version == ""
		if listed {
			version, err = f.list(ctx)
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
		delay = min(2*delay, lastRetry)
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (f *feed) list(ctx context.Context) (string, error) {
	objects := map[types.NamespacedName]*kube.Object{}
	var previous map[string]string
	version, err := f.client.List(ctx, f.query, func(o *kube.Object) bool {
		// Labels are the largest part of an object, and neighbours in a list, such as a workload's Pods, often agree.
		if o.Labels != nil && maps.Equal(o.Labels, previous) {
			o.Labels = previous
		}
		previous = o.Labels
		// Only this goroutine writes f.objects. Keeping what is unchanged saves holding everything twice.
		if known := f.objects[o.Key()]; known != nil && known.UID == o.UID && known.ResourceVersion == o.ResourceVersion {
			o = known
		}
		objects[o.Key()] = o
		return true
	})
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range f.objects {
		if objects[key] == nil {
			f.mark(key)
		}
	}
	f.objects = objects
	for s := range f.subscribers {
		s.everything = true
	}
	return version, nil
}

// follow applies events until the watch ends, and returns the resourceVersion to go on from.
func (f *feed) follow(ctx context.Context, version string) (string, error) {
	stream, err := f.client.Watch(ctx, f.query, version)
	if err != nil {
		return version, err
	}
	defer stream.Close()
	f.setState(true, nil)
	for {
		event, o, err := stream.Next()
		if errors.Is(err, kube.ErrRelist) {
			return version, err
		} else if err != nil {
			return version, nil // A watch that ended is opened again.
		}
		version = o.ResourceVersion
		if event != apiwatch.Bookmark {
			f.apply(event, o)
		}
	}
}

func (f *feed) apply(event apiwatch.EventType, o *kube.Object) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if event == apiwatch.Deleted {
		delete(f.objects, o.Key())
	} else {
		f.objects[o.Key()] = o
	}
	f.mark(o.Key())
}

func (f *feed) mark(key types.NamespacedName) {
	for s := range f.subscribers {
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
	f.live, f.err = live, err
	for s := range f.subscribers {
		s.wake()
	}
}
