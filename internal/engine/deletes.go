package engine

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
)

// deleteSet has the objects that a run deletes, each with the time from which it is due. Workers read it, since a
// referrer or an owner that goes in the same run does not count as one that stays.
type deleteSet struct {
	mu  sync.RWMutex
	due map[types.UID]time.Time
}

// set records from when an object goes; Never takes it out.
func (d *deleteSet) set(uid types.UID, due time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.due == nil {
		d.due = map[types.UID]time.Time{}
	}
	d.due[uid] = due
	if due.Equal(Never) {
		delete(d.due, uid)
	}
}

func (d *deleteSet) has(uid types.UID) bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	due, found := d.due[uid]
	return found && !due.After(time.Now())
}

// noteDelete keeps the set in step with an object's finding. One that is refused or left alone stays.
func (r *Run) noteDelete(o *object) {
	if _, deletes := r.config.Removal.(*v1alpha1.ResourceRemoval); !deletes {
		return
	}
	due := o.due
	if class := ClassOf(o.outcome()); class == Blocked || class == Unchanged {
		due = Never
	}
	r.deletes.set(o.Object.UID, due)
}
