package diagnose

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

func inForeground(o *kube.Object) bool {
	return slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents)
}

func awaitsDependents(o *kube.Object) bool {
	return inForeground(o) || slices.Contains(o.Finalizers, metav1.FinalizerOrphanDependents)
}

// ownership knows the dependents of each uid.
type ownership struct{ *inventory.Inventory }

// blocking returns the dependents that a deletion in the foreground waits for.
func (w ownership) blocking(owner *kube.Object) []inventory.Item {
	if !owner.Terminating() || !inForeground(owner) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.Dependents(owner.UID)), func(c inventory.Item) bool {
		return !slices.ContainsFunc(c.Object.Owners, func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.UID && ptr.Deref(ref.BlockOwnerDeletion, false)
		})
	})
}

// ring returns objects that wait for each other, each for the next, if start is among them or waits for them. The
// garbage collector breaks a ring only while one of its members is still live. It begins with the same member
// wherever the search began.
func (w ownership) ring(start inventory.Item) []inventory.Item {
	cleared := map[types.UID]bool{}
	var search func(path []inventory.Item) []inventory.Item
	search = func(path []inventory.Item) []inventory.Item {
		last := path[len(path)-1].Object
		for _, next := range w.blocking(last) {
			if i := slices.IndexFunc(path, func(c inventory.Item) bool { return c.Object.UID == next.Object.UID }); i >= 0 {
				return path[i:]
			}
			if !cleared[next.Object.UID] {
				if ring := search(append(path, next)); ring != nil {
					return ring
				}
			}
		}
		cleared[last.UID] = true
		return nil
	}
	ring := search([]inventory.Item{start})
	if ring == nil {
		return nil
	}
	first := slices.Index(ring, slices.MinFunc(ring, func(a, b inventory.Item) int { return cmp.Compare(a.Ref().String(), b.Ref().String()) }))
	return slices.Concat(ring[first:], ring[:first])
}

// dependents looks into an owner that the garbage collector holds.
func (d *Diagnoser) dependents(ctx context.Context, owner inventory.Item) findings {
	owned, _ := inventory.Remember(d.reader, owner.Object.Namespace, func() (ownership, error) {
		return ownership{d.owned(ctx, owner.Object.Namespace)}, nil
	})
	var f findings
	overdue := d.isOverdue(owner.Object)
	if !inForeground(owner.Object) { // To orphan a dependent is to update it.
		var released []prerequisite
		for _, c := range owned.Dependents(owner.Object.UID) {
			released = append(released, prerequisite{Item: c})
		}
		if overdue {
			f.causes = d.probeEachKind(ctx, released, probeUpdate)
		}
		return f
	}
	for _, c := range owned.blocking(owner.Object) {
		f.doomed = append(f.doomed, prerequisite{c, "a dependent that must go first"})
	}
	f.causes = ringCauses(owned.ring(owner))
	if overdue {
		f.causes = append(f.causes, d.probeEachKind(ctx, f.doomed, probeDelete)...)
	}
	return f
}

// ringCauses lists a ring. Its first member carries the step that ends it.
func ringCauses(ring []inventory.Item) []Cause {
	names := make([]string, len(ring))
	for i, c := range ring {
		names[i] = c.Resource.Kind + " " + c.Object.Name
	}
	var causes []Cause
	for i, c := range ring[:min(len(ring), namedObjects)] {
		cause := Cause{Blocker: c.Blocker("in the ring, it waits for " + names[(i+1)%len(ring)]), about: c, inRing: true}
		if i == 0 {
			cause.Reason, cause.Permanent = v1alpha1.ReasonStillTerminating, true
			cause.Message = words.List(names) + " wait for each other; they own each other in a ring and were deleted in the foreground, so " +
				"name " + metav1.FinalizerDeleteDependents + " in a FinalizerRemoval for this one, and the others follow"
		}
		causes = append(causes, cause)
	}
	return causes
}
