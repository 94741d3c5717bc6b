package engine

import (
	"cmp"
	"slices"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// maxUpcoming is how many of the objects that wait for their time a snapshot names.
const maxUpcoming = 10

// upcoming is the objects that are due soonest, in order.
type upcoming []v1alpha1.Upcoming

// admits spares a caller the making of a reference that offer would refuse.
func (u upcoming) admits(due time.Time) bool {
	return len(u) < maxUpcoming || !due.After(u[len(u)-1].Due.Time)
}

func (u *upcoming) offer(target v1alpha1.ObjectReference, due time.Time) {
	offered := v1alpha1.Upcoming{Target: target}
	offered.Target.UID, offered.Due.Time = "", due.Truncate(time.Second)
	i, _ := slices.BinarySearchFunc(*u, offered, func(a, b v1alpha1.Upcoming) int {
		return cmp.Or(a.Due.Compare(b.Due.Time), cmp.Compare(a.Target.Namespace, b.Target.Namespace),
			cmp.Compare(a.Target.Name, b.Target.Name), cmp.Compare(a.Target.Kind, b.Target.Kind))
	})
	*u = slices.Insert(*u, i, offered)[:min(len(*u)+1, maxUpcoming)]
}

// noteLater has soonestLater look again, if a change to an object that the run does not know of can alter its answer.
func (w *watcher) noteLater(wake int64) {
	w.soonestStale = w.soonestStale || w.soonest.admits(time.Unix(wake, 0).Add(w.lead()))
}

// soonestLater returns the first that are due of the objects that the run only knows the number of.
func (w *watcher) soonestLater() upcoming {
	if !w.soonestStale {
		return w.soonest
	}
	w.soonest, w.soonestStale = nil, false
	for scope, watch := range w.scopes {
		for key, wake := range watch.later {
			if due := time.Unix(wake, 0).Add(w.lead()); w.soonest.admits(due) {
				w.soonest.offer(scope.resource.Ref(&kube.Object{Namespace: key.Value().Namespace, Name: key.Value().Name}), due)
			}
		}
	}
	return w.soonest
}
