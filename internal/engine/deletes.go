package engine

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
)

// deletesLast is how long a standing rule remembers an object that it has deleted, while the garbage collector
// takes what that owned.
const deletesLast = time.Minute

// deleteSet has the objects that a run deletes, each with the time from which it is due. Workers read it, since a
// referrer or an owner that goes in the same run does not count as one that stays.
type deleteSet struct {
	mu  sync.RWMutex
	due map[types.UID]time.Time
	// gone has a standing rule's deleted objects, oldest first.
	gone []goneObject
}

type goneObject struct {
	uid types.UID
	at  time.Time
}

// set records from when an object goes; Never takes it out.
func (d *deleteSet) set(uid types.UID, due time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if due.Equal(Never) {
		delete(d.due, uid)
	} else {
		d.due[uid] = due
	}
}

func (d *deleteSet) reset() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.due)
}

func (d *deleteSet) has(uid types.UID) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	due, found := d.due[uid]
	return found && !due.After(time.Now())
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
		r.deletes.set(o.Object.UID, Never)
	case v1alpha1.OutcomeWaiting:
		r.deletes.set(o.Object.UID, o.due)
	default:
		r.deletes.set(o.Object.UID, time.Time{})
	}
}

// forgetDelete keeps the set of a standing rule from growing.
func (r *Run) forgetDelete(o *object) {
	if r.plan != nil {
		return
	}
	d, now := &r.deletes, r.now()
	for len(d.gone) > 0 && now.Sub(d.gone[0].at) > deletesLast {
		d.set(d.gone[0].uid, Never)
		d.gone = d.gone[1:]
	}
	if o.outcome() == v1alpha1.OutcomeDeleted {
		d.gone = append(d.gone, goneObject{o.Object.UID, now})
	} else {
		d.set(o.Object.UID, Never)
	}
}
