package diagnose

import (
	"context"
	"slices"
	"time"

	"excise.dev/excise/internal/kube"
)

// occupantsLast is how long a namespace goes without a list of every kind.
const occupantsLast = 15 * time.Minute

// Occupants are the kinds of which a terminating namespace was seen to hold objects. Since nothing can be created in
// it, no other kind needs to be listed to learn what is left.
type Occupants struct {
	kinds [][]kube.Resource
	until time.Time
}

// ContentsAgain is Contents for a container that may have been looked into before, and also returns what to give the
// next call. An inventory that is empty or has gaps always comes from a list of every kind.
func (d *Diagnoser) ContentsAgain(ctx context.Context, r kube.Resource, container *kube.Object, last *Occupants) (Inventory, *Occupants) {
	start := d.now()
	if last != nil && start.Before(last.until) {
		inventory := d.listKinds(ctx, last.kinds, Search{Namespace: container.Name, Keep: func(Content) bool { return true }})
		if inventory.tidy(); len(inventory.Objects) > 0 && len(inventory.Gaps) == 0 {
			inventory.container = Content{Resource: &r, Object: container}
			return inventory, inventory.occupants(last.until)
		}
	}
	inventory := d.Contents(ctx, r, container)
	// Admission learns from a cache that a namespace is terminating, and so lets objects in for a moment longer.
	if !r.Is(kube.Namespaces) || !container.Terminating() || start.Sub(container.Deleted) < surveyAfter || len(inventory.Gaps) > 0 {
		return inventory, nil
	}
	return inventory, inventory.occupants(start.Add(occupantsLast))
}

func (i Inventory) occupants(until time.Time) *Occupants {
	found := &Occupants{until: until}
	for _, c := range i.Objects {
		if c.Unconvertible != nil { // Only a look at every version shows whether it still is.
			return nil
		}
		if !slices.ContainsFunc(found.kinds, func(versions []kube.Resource) bool { return versions[0] == *c.Resource }) {
			found.kinds = append(found.kinds, []kube.Resource{*c.Resource})
		}
	}
	return found
}
