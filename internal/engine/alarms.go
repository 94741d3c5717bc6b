package engine

import (
	"sync"
	"time"

	"excise.dev/excise/internal/watch"
)

const (
	// maxAlarms is how many objects of a run are waited for by watching. More are polled, with a list for many.
	maxAlarms = listInsteadOfGets
	// longestRest bounds the time between two surveys of a namespace that nothing has been seen to change in.
	longestRest = 15 * time.Minute
)

// alarms has a run hear of changes to the objects that it waits for and that no source follows.
type alarms struct {
	set map[*object]*watch.Alarm

	mu   sync.Mutex
	rung map[*object]bool
}

// setAlarm gives an object an alarm if what it waits for is a change to itself.
func (r *Run) setAlarm(o *object, now time.Time) {
	a := &r.alarms
	waits := o.phase == terminating || o.phase == dormant || o.protected() || o.due.After(now)
	if !waits || o.watched || o.Inside || o.Resource.Resource == "" || a.set[o] != nil || len(a.set) >= maxAlarms ||
		r.config.Watches == nil || r.session == nil || (r.plan != nil && r.plan.openTargets > maxAlarms) {
		return
	}
	if a.set == nil {
		a.set = map[*object]*watch.Alarm{}
	}
	a.set[o] = r.config.Watches.Alarm(r.session.client.Account(), *o.Resource, o.Object.Key(), func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.rung == nil {
			a.rung = map[*object]bool{}
		}
		a.rung[o] = true
		r.wake()
	})
}

// answerAlarms has the objects read whose alarm has rung, as soon as no worker has them.
func (r *Run) answerAlarms(now time.Time) {
	a := &r.alarms
	a.mu.Lock()
	defer a.mu.Unlock()
	for o := range a.rung {
		if o.enqueued == working {
			continue
		}
		// An object that changes all the time is not read more often than it would be polled.
		if delete(a.rung, o); o.phase != done && !o.retrying() && o.enqueued != inLine {
			o.Stale, o.next = true, Sooner(o.next, Polling.Next(r.queue.origin, o.since, now))
			r.schedule(o)
		}
	}
}

func (a *alarms) armed(o *object) bool { return a.set[o] != nil && a.set[o].Armed() }

func (a *alarms) clear(o *object) {
	if alarm := a.set[o]; alarm != nil {
		alarm.Close()
		delete(a.set, o)
	}
}

func (a *alarms) clearAll() {
	for o := range a.set {
		a.clear(o)
		o.armed = false
	}
}

// rest is the finding of a survey that saw nothing to work on inside a namespace. It stands while the Namespace stays
// at its version: Kubernetes writes to that whenever what is left inside changes.
type rest struct {
	finding
	version string
	until   time.Time
}
