package engine

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/impact"
	"excise.dev/excise/internal/kube"
)

// deletesLast is how long at least a standing rule remembers an object that it has deleted, while the garbage collector
// takes what that owned. One that takes a held object along is remembered for the rule's timeout.
const deletesLast = time.Minute

// deleteSet has the objects that a run deletes, each with the time from which it is due. Workers read it, since a
// referrer or an owner that goes in the same run does not count as one that stays.
type deleteSet struct {
	mu  sync.RWMutex
	due map[types.UID]dueTimes
	// refused has the targets that stay for now, and may go at their next try. Two of them can be tried at once, so
	// neither keeps a dependent of both.
	refused sets.Set[types.UID]
	// held has the target that takes along each object which a controller must finalize. revision counts those.
	held     map[types.UID]types.UID
	revision atomic.Int64
	// partial is true while a standing rule cannot see some of its targets, for a cause that passes.
	partial atomic.Bool
	// along has, for a target that goes with another, that other.
	along map[types.UID]v1alpha1.ObjectReference
	// gone has a standing rule's deleted objects, oldest first.
	gone []goneObject
	// Between ruleMade and ruleTakenUp a standing rule may have deleted objects that it does not remember. Both are zero
	// for another run. timeout is how long it waits for what went with those. All three are set while no worker runs.
	ruleMade, ruleTakenUp time.Time
	timeout               time.Duration
}

func newDeleteSet() *deleteSet {
	return &deleteSet{
		due: map[types.UID]dueTimes{}, refused: sets.New[types.UID](),
		held: map[types.UID]types.UID{}, along: map[types.UID]v1alpha1.ObjectReference{},
	}
}

// dueTimes say when an object goes, and when it would without its notice.
type dueTimes struct{ at, own time.Time }

type goneObject struct {
	uid types.UID
	// at is when it took its place in the line.
	at, deleted time.Time
}

// set records from when an object goes; Never takes it out.
func (d *deleteSet) set(uid types.UID, due time.Time) { d.setTimes(uid, dueTimes{due, due}) }

func (d *deleteSet) setTimes(uid types.UID, due dueTimes) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refused.Delete(uid)
	if due.at.Equal(Never) {
		delete(d.due, uid)
	} else {
		d.due[uid] = due
	}
}

// stay takes a target out. It is a refused one unless its report, which may be nil, says that it is left alone for its own sake.
func (d *deleteSet) stay(uid types.UID, report *action.Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.due, uid)
	isProtected := func(risk v1alpha1.Risk) bool { return risk.Type == v1alpha1.RiskProtected }
	if report == nil || report.Outcome == v1alpha1.OutcomeBlocked ||
		(report.Impact != nil && slices.ContainsFunc(report.Impact.Risks, isProtected)) {
		d.refused.Insert(uid)
	} else {
		d.refused.Delete(uid)
	}
}

func (d *deleteSet) reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.due)
	clear(d.refused)
}

func (d *deleteSet) has(uid types.UID) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	due, found := d.due[uid]
	return found && !due.at.After(time.Now())
}

// tries is also true of a refused target, and of one that waits only for its notice: notices end at different times, and a
// controller must not go before its objects for that.
func (d *deleteSet) tries(uid types.UID) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	due, found := d.due[uid]
	return (found && !due.own.After(time.Now())) || d.refused.Has(uid)
}

func (d *deleteSet) noteHeld(held []types.UID, target types.UID) {
	if len(held) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, uid := range held {
		if _, known := d.held[uid]; !known && uid != target {
			d.held[uid] = target
			d.revision.Add(1)
		}
	}
}

// takes reports whether the run tries to delete an object or, for one that is held, to take it along. While not all
// targets are known, any object may be one.
func (d *deleteSet) takes(uid types.UID) bool {
	d.mu.RLock()
	target, along := d.held[uid]
	d.mu.RUnlock()
	return d.partial.Load() || d.tries(uid) || (along && d.tries(target))
}

// mayHaveTaken reports whether a dependent began to terminate, not long ago, at a time that a standing rule does not remember.
func (d *deleteSet) mayHaveTaken(o *kube.Object, now time.Time) bool {
	began := o.Deleted.Add(-time.Duration(o.GraceSeconds) * time.Second)
	return o.Terminating() && len(o.Owners) > 0 && !began.Before(d.ruleMade) && !began.After(d.ruleTakenUp) && now.Sub(began) < d.timeout
}

func (d *deleteSet) setPartial(partial bool) {
	if d.partial.Swap(partial) != partial {
		d.revision.Add(1)
	}
}

// noteAlong is called before a write, since the garbage collector can be faster than its reply. It returns the targets
// that it has noted.
func (d *deleteSet) noteAlong(found *impact.Impact, by v1alpha1.ObjectReference) (noted []types.UID) {
	if found == nil || len(found.Cascade) == 0 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range found.Cascade {
		uid := n.Object.UID
		_, isTarget := d.due[uid]
		if _, known := d.along[uid]; isTarget && !known {
			d.along[uid], noted = by, append(noted, uid)
		}
	}
	return noted
}

// forgetGone drops the targets that went long enough ago, and what was noted for all that have left the set.
func (d *deleteSet) forgetGone(now time.Time) {
	if len(d.gone) == 0 || now.Sub(d.gone[0].at) <= deletesLast {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	holders := sets.New(slices.Collect(maps.Values(d.held))...)
	for len(d.gone) > 0 && now.Sub(d.gone[0].at) > deletesLast {
		first := d.gone[0]
		if d.gone = d.gone[1:]; holders.Has(first.uid) && now.Sub(first.deleted) < d.timeout {
			d.gone = append(d.gone, goneObject{first.uid, now, first.deleted})
		} else {
			delete(d.due, first.uid)
			d.refused.Delete(first.uid)
		}
	}
	maps.DeleteFunc(d.held, func(_, target types.UID) bool {
		_, found := d.due[target]
		return !found && !d.refused.Has(target)
	})
}

func (d *deleteSet) forgetAlong(uids []types.UID) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, uid := range uids {
		delete(d.along, uid)
	}
}

func (d *deleteSet) takenBy(uid types.UID) *v1alpha1.ObjectReference {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if by, found := d.along[uid]; found {
		return &by
	}
	return nil
}

// creditCascade counts a target as deleted that is found gone after the run has deleted what takes it along.
func (r *Run) creditCascade(t *task) {
	if t.finding == nil || t.finding.outcome() != v1alpha1.OutcomeNotFound {
		return
	}
	if by := r.deletes.takenBy(t.Object.UID); by != nil {
		report := t.finding.report
		report.Outcome, report.Message = v1alpha1.OutcomeDeleted, fmt.Sprintf("%s went with %s", report.Target, by)
	}
}

// deletesTargets reports whether a removal is to make each of its targets disappear.
func deletesTargets(removal v1alpha1.Removal) bool {
	finalizers, ok := removal.(*v1alpha1.FinalizerRemoval)
	if ok {
		return finalizers.Spec.Delete != nil
	}
	_, ok = removal.(*v1alpha1.ResourceRemoval)
	return ok
}

// noteDelete keeps the set in step with an object's finding. One that is refused or left alone stays. What a plan
// has said of an object stands until a worker knows better.
func (r *Run) noteDelete(o *object) {
	if !deletesTargets(r.config.Removal) || o.Role != action.Target || (r.plan != nil && o.report == nil) {
		return
	}
	switch o.outcome() {
	case v1alpha1.OutcomeBlocked, v1alpha1.OutcomeProtected, v1alpha1.OutcomeSkipped:
		r.deletes.stay(o.Object.UID, o.report)
	case v1alpha1.OutcomeWaiting:
		r.deletes.setTimes(o.Object.UID, dueTimes{o.due, o.due.Add(-o.noticeAdds)})
	default:
		r.deletes.set(o.Object.UID, time.Time{})
	}
}

// forgetDelete keeps the set of a standing rule from growing.
func (r *Run) forgetDelete(o *object) {
	if r.plan != nil {
		return
	}
	d, now := r.deletes, r.now()
	d.forgetAlong([]types.UID{o.Object.UID})
	defer d.forgetGone(now)
	if o.outcome() == v1alpha1.OutcomeDeleted {
		d.gone = append(d.gone, goneObject{o.Object.UID, now, now})
	} else {
		d.set(o.Object.UID, Never)
	}
}
