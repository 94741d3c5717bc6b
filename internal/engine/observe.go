package engine

import (
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
)

// observation is what a source, or a look into a container, has seen of an object.
type observation struct {
	action.Subject
	finding
	watched bool
	// lost is true when the source no longer follows the object: it is gone, or not selected.
	lost bool
	// effects are what its change would do.
	effects []string
	// hold says why its container keeps it waiting.
	hold string
	// contents are the objects inside it that have work.
	contents []*observation
}

// family ties a container and its contents together.
type family struct {
	// contents are a container's open ones, and contentsDue the latest time at which any was due or changed.
	contents    map[types.UID]*object
	contentsDue time.Time
	rest        *rest
	// container is nil for contents that were restored, until they are seen inside one.
	container *object
	hold      string
	// orphaned is true once the container has left the run.
	orphaned bool
}

// observe takes in an observation, made inside a container if one is given.
func (r *Run) observe(seen *observation, container *object) {
	o := r.open[seen.Object.UID]
	switch {
	case o == nil && (seen.lost || !r.plan.admits(seen.Object.UID) || r.recent.outdates(seen.Object)):
	case o == nil:
		o = &object{Subject: seen.Subject, watched: seen.watched}
		r.open[seen.Object.UID] = o
		r.plan.add(o, seen.effects, r.serial+1)
		o.join(container, seen.hold)
		r.advance(o, seen.finding, false)
	case o.enqueued == working:
		o.news = seen
		o.join(container, seen.hold)
	case seen.lost:
		r.lose(o)
	case kube.Older(seen.Object.ResourceVersion, o.Object.ResourceVersion):
		o.watched = seen.watched
	case !o.join(container, seen.hold) && o.Inside && seen.Object.ResourceVersion == o.Object.ResourceVersion:
	default:
		r.renew(o, seen)
	}
}

// renew takes in a new version of an object. Most are edits of one that waits for days, and change nothing to tell of.
func (r *Run) renew(o *object, seen *observation) {
	now := r.now()
	waitsOn := o.watched && seen.watched && o.phase == pending && o.finding == seen.finding && o.due.After(now) && o.next.Equal(o.due)
	before := o.result(now)
	o.Resource, o.Object, o.Stale, o.Unconvertible, o.watched = seen.Resource, seen.Object, seen.Stale, seen.Unconvertible, seen.watched
	if !waitsOn || !reflect.DeepEqual(before, o.result(now)) {
		r.advance(o, seen.finding, false)
	}
}

// join makes the object one of a container's contents, and reports whether that changes anything.
func (o *object) join(container *object, hold string) bool {
	if container == nil || (o.family != nil && o.container == container && o.hold == hold) {
		return false
	}
	container.beContainer()
	o.family = &family{container: container, hold: hold}
	container.contents[o.Object.UID] = o
	return true
}

func (o *object) beContainer() {
	if o.family == nil {
		o.family = &family{contents: map[types.UID]*object{}}
	}
}

// lose handles an object that the source no longer follows. One that was begun is seen through by reading it.
func (r *Run) lose(o *object) {
	if o.watched = false; o.Begun() {
		r.reread(o)
	} else {
		r.remove(o)
	}
}

func (r *Run) reread(o *object) {
	if o.enqueued != working {
		o.Stale, o.tried, o.next = true, false, time.Time{}
		r.schedule(o)
	}
}

// advance moves an object on, and does what follows for the run.
func (r *Run) advance(o *object, f finding, synced bool) {
	now, wasBlocked := r.now(), o.phase == blocked
	before := o.finding
	o.transition(f, synced, now)
	r.plan.changed(o, before, r.serial+1)
	r.noteDelete(o)
	r.touch()
	if o.Inside && o.container != nil && o.phase != blocked {
		o.container.contentsDue = Later(o.container.contentsDue, o.due)
	}
	if o.phase == done {
		r.settle(o)
		return
	}
	if o.phase == blocked && !wasBlocked {
		r.count(v1alpha1.OutcomeBlocked)
	}
	r.setAlarm(o, now)
	if o.finding == f && (synced || !o.Begun()) {
		o.next = o.nextSync(r.deadlines, r.queue.origin, now)
		o.Stale = o.Stale || (!o.watched && o.next.After(now))
	}
	r.schedule(o)
}

func (r *Run) count(outcome v1alpha1.Outcome) {
	if r.config.Count != nil {
		r.config.Count(outcome)
	}
}

// settle counts an object that is done. Without a plan, only what was really changed is worth remembering.
func (r *Run) settle(o *object) {
	outcome := o.outcome()
	if r.plan != nil || outcome == v1alpha1.OutcomeRemoved || outcome == v1alpha1.OutcomeDeleted {
		r.tally.add(o, r.plan == nil)
		r.count(outcome)
		if r.plan == nil {
			r.recent.add(o.Object, outcome == v1alpha1.OutcomeDeleted, r.now())
		}
	}
	if o.Inside && o.container != nil && ClassOf(outcome) == Changed {
		o.container.contentsDue = Later(o.container.contentsDue, r.now())
	}
	r.remove(o)
	o.Subject = action.Subject{Inside: o.Inside}
}

// remove takes an object out of the run, and lets its contents or its container know.
func (r *Run) remove(o *object) {
	o.phase = done
	delete(r.open, o.Object.UID)
	if r.plan == nil {
		r.deletes.set(o.Object.UID, Never)
	}
	r.alarms.clear(o)
	r.schedule(o)
	r.touch()
	if o.Inside && o.container != nil {
		if delete(o.container.contents, o.Object.UID); o.container.phase != done && len(o.container.contents) == 0 && !r.spec.DryRun {
			o.container.since = r.now()
			r.reread(o.container)
		}
	} else if !o.Inside {
		r.orphan(o)
	}
}

// orphan ends the contents of a container that has left the run. Those of a preview still get their turn.
func (r *Run) orphan(container *object) {
	var contents map[types.UID]*object
	if container.family != nil {
		contents = container.contents
	}
	if r.plan != nil && r.plan.leave() {
		contents = r.open // Restored contents that no container has claimed are among them.
	}
	for _, o := range contents {
		if o.orphaned = !r.spec.DryRun; o.phase == spared && o.enqueued != working {
			r.advance(o, o.finding, true)
		} else if o.orphaned {
			r.reread(o)
		}
	}
}

// finish takes in what workers have done.
func (r *Run) finish(tasks []*task) {
	tasks[0].worker.leave()
	for _, t := range tasks {
		o := t.object
		r.queue.returned(t, r.now())
		o.Subject, o.enqueued = t.Subject, none
		o.Stale = o.Stale || !o.watched && !t.lookUp
		if !t.started.IsZero() && o.started.IsZero() {
			o.started = t.started
		}
		if t.finding == nil {
			r.enqueue(o) // It was only read, or its turn was cut short.
		} else {
			o.tried = true
			r.lookedInside(o, t)
			r.advance(o, *t.finding, true)
		}
		if news := o.news; news != nil {
			if o.news = nil; o.phase != done || kube.Older(t.Object.ResourceVersion, news.Object.ResourceVersion) {
				r.observeLate(o, news)
			}
		}
		if o.phase != done && o.Inside && o.orphaned && !t.orphaned {
			r.reread(o)
		}
	}
}

func (r *Run) observeLate(o *object, news *observation) {
	if !o.Inside {
		r.observe(news, nil)
	} else if o.phase == dormant && o.hold == "" {
		r.reread(o)
	}
}

// lookedInside takes in a container's contents. Without a look at it, as when it has become protected, they wait.
func (r *Run) lookedInside(container *object, t *task) {
	if t.surveyed {
		container.beContainer()
		container.rest = t.rest
	}
	seen := make(map[types.UID]bool, len(t.contents))
	for _, content := range t.contents {
		seen[content.Object.UID] = true
		r.observe(content, container)
	}
	if container.family == nil || container.Inside {
		return
	}
	for uid, o := range container.contents {
		if !seen[uid] && !r.spec.DryRun {
			if o.hold = unseenInside; t.surveyed {
				r.reread(o)
			}
		}
	}
}

const unseenInside = "it waits for a look into its container"
