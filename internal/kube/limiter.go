package kube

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
	// pagesToJudge is how many pages of one tenant may wait for a predicate at once.
	pagesToJudge = 4
	// longestTurn is when a turn passes on, though its holder goes on too: it may be waiting for a request.
	longestTurn = 100 * time.Millisecond
)

// limiter bounds the requests in flight over the whole process. Slots are handed out in order of arrival, and no
// tenant queues more requests than there are slots, so none can starve another. A request that is overdue trades
// its slot for one of a second, bounded set, so that it does not hold up the others.
type limiter struct {
	size            int64
	active, overdue *semaphore.Weighted

	mu      sync.Mutex
	tenants map[string]*tenant
}

// tenant is the share of all the removals in one namespace.
type tenant struct {
	// inFlight is no more than may be overdue, so one tenant's hanging requests never fill the active slots.
	inFlight, active *semaphore.Weighted
	// judging lets one predicate run at a time, and so leaves the other cores to the other tenants.
	judging, pages *semaphore.Weighted
	// turn is held by the removal that is working through many objects.
	turn *semaphore.Weighted
}

func newLimiter(concurrency int) *limiter {
	size := int64(concurrency)
	return &limiter{size: size, active: semaphore.NewWeighted(size), overdue: semaphore.NewWeighted(size * overdueFactor), tenants: map[string]*tenant{}}
}

func (l *limiter) tenantOf(account Account) *tenant {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := account.Tenant()
	if l.tenants[name] == nil {
		l.tenants[name] = &tenant{
			inFlight: semaphore.NewWeighted(l.size * overdueFactor), active: semaphore.NewWeighted(l.size),
			judging: semaphore.NewWeighted(1), pages: semaphore.NewWeighted(pagesToJudge), turn: semaphore.NewWeighted(1),
		}
	}
	return l.tenants[name]
}

// TakeTurn waits until no other removal of the tenant is working through many objects at once. Go's scheduler is fair
// to goroutines, so hundreds that do would leave next to nothing to another tenant's one.
func (c *Client) TakeTurn(ctx context.Context) (end func()) {
	if c.tenant.turn.Acquire(ctx, 1) != nil {
		return func() {}
	}
	passOn := sync.OnceFunc(func() { c.tenant.turn.Release(1) })
	timer := time.AfterFunc(longestTurn, passOn)
	return func() {
		timer.Stop()
		passOn()
	}
}

// acquire takes the slots of one request, starting with one of its removal's share.
func (l *limiter) acquire(ctx context.Context, share *semaphore.Weighted, t *tenant) (release func(), err error) {
	needed := [...]*semaphore.Weighted{share, t.inFlight, t.active, l.active}
	giveBack := func(slots ...*semaphore.Weighted) {
		for _, slot := range slots {
			slot.Release(1)
		}
	}
	for i, slot := range needed {
		if err := slot.Acquire(ctx, 1); err != nil {
			giveBack(needed[:i]...)
			return nil, err
		}
	}
	traded := make(chan bool, 1)
	timer := time.AfterFunc(overdueAfter, func() {
		ok := l.overdue.TryAcquire(1)
		if ok {
			giveBack(t.active, l.active)
		}
		traded <- ok
	})
	return func() {
		if !timer.Stop() && <-traded {
			giveBack(share, t.inFlight, l.overdue)
		} else {
			giveBack(needed[:]...)
		}
	}, nil
}
