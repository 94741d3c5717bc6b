// Package fair shares requests and CPU among tenants, so that none can starve another.
package fair

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// overdueAfter is when a request is taken to be waiting on a webhook or API that hangs.
	overdueAfter = 250 * time.Millisecond
	// overdueFactor times the concurrency is how many such requests may wait besides the active ones.
	overdueFactor = 3
	// waitingPages is how many pages of one tenant may wait for a predicate at once.
	waitingPages = 4
	// timeSlice is how long one removal keeps the others of its tenant waiting.
	timeSlice = 100 * time.Millisecond
)

// Limiter bounds the requests in flight over the whole process. Slots are handed out in order of arrival, and no
// tenant queues more requests than there are slots. A request that is overdue trades its slot for one of a second,
// bounded set, so that it does not hold up the others.
type Limiter struct {
	size            int64
	active, overdue *semaphore.Weighted

	mu      sync.Mutex
	tenants map[string]*tenant
}

// tenant is what the removals of one namespace have together.
type tenant struct {
	// inFlight is no more than may be overdue, so one tenant's hanging requests never fill the active slots.
	inFlight, active *semaphore.Weighted
	// Predicates lets one predicate run at a time, which leaves the other cores to the other tenants.
	// Pages bounds the memory of the lists that wait for it.
	Predicates, Pages *semaphore.Weighted
	bulk              *semaphore.Weighted
}

// Share is one removal's part of a Limiter.
type Share struct {
	*tenant
	limiter *Limiter
	// queued keeps one removal from queueing more requests than there are slots.
	queued *semaphore.Weighted
}

// NewLimiter lets concurrency requests be active at once.
func NewLimiter(concurrency int) *Limiter {
	size, slots := int64(concurrency), semaphore.NewWeighted
	return &Limiter{size: size, active: slots(size), overdue: slots(size * overdueFactor), tenants: map[string]*tenant{}}
}

// Share returns a new share for a removal of a namespace.
func (l *Limiter) Share(namespace string) *Share {
	l.mu.Lock()
	defer l.mu.Unlock()
	slots := semaphore.NewWeighted
	if l.tenants[namespace] == nil {
		l.tenants[namespace] = &tenant{
			inFlight: slots(l.size * overdueFactor), active: slots(l.size), Predicates: slots(1), Pages: slots(waitingPages), bulk: slots(1),
		}
	}
	return &Share{tenant: l.tenants[namespace], limiter: l, queued: slots(l.size)}
}

// TakeTurn waits until no other removal of the tenant is working through many objects. Go's scheduler is fair to
// goroutines, so hundreds of them would leave almost no CPU to another tenant's one. After a time slice the next
// removal starts even if this one has not ended, since it may be waiting for a request.
func (s *Share) TakeTurn(ctx context.Context) (end func()) {
	if s.bulk.Acquire(ctx, 1) != nil {
		return func() {}
	}
	release := sync.OnceFunc(func() { s.bulk.Release(1) })
	timer := time.AfterFunc(timeSlice, release)
	return func() {
		timer.Stop()
		release()
	}
}

// StartRequest waits until one more request may be sent.
func (s *Share) StartRequest(ctx context.Context) (end func(), err error) {
	needed := [...]*semaphore.Weighted{s.queued, s.inFlight, s.active, s.limiter.active}
	for i, slot := range needed {
		if err := slot.Acquire(ctx, 1); err != nil {
			release(needed[:i]...)
			return nil, err
		}
	}
	traded := make(chan bool, 1)
	timer := time.AfterFunc(overdueAfter, func() {
		ok := s.limiter.overdue.TryAcquire(1)
		if ok {
			release(s.active, s.limiter.active)
		}
		traded <- ok
	})
	return func() {
		if !timer.Stop() && <-traded {
			release(s.queued, s.inFlight, s.limiter.overdue)
		} else {
			release(needed[:]...)
		}
	}, nil
}

func release(slots ...*semaphore.Weighted) {
	for _, slot := range slots {
		slot.Release(1)
	}
}
