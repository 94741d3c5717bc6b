package diagnose

import (
	"context"
	"fmt"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// namedContents is how many of the objects in the way are named.
const namedContents = 8

// Holding says what keeps a container with this inventory. The causes found by whoever worked on the contents,
// if any, come first.
func (d *Diagnoser) Holding(ctx context.Context, inventory Inventory, refusals []v1alpha1.Result) *Diagnosis {
	found := &Diagnosis{Reason: v1alpha1.ReasonStillTerminating, Partial: true}
	blame := func(reason v1alpha1.Reason, blockers []v1alpha1.Blocker) {
		if found.Reason == v1alpha1.ReasonStillTerminating && len(blockers) > 0 {
			found.Reason = reason
		}
		found.add(blockers...)
	}
	for _, refusal := range refusals {
		blame(refusal.Reason, refusal.Blockers)
	}
	var unseen []Gap
	for _, gap := range inventory.Gaps {
		blame(gap.Cause.Reason, gap.Cause.Blockers)
		if len(gap.Cause.Blockers) == 0 {
			unseen = append(unseen, gap)
		}
	}
	for _, content := range inventory.Objects {
		if content.Unconvertible != nil {
			blame(content.Unconvertible.Reason, content.Unconvertible.Blockers)
		}
	}

	contents := slices.Clone(inventory.Objects)
	if inventory.HasPods() {
		contents = slices.DeleteFunc(contents, func(c Content) bool { return !c.Resource.Is(kube.Pods) })
	}
	slices.SortStableFunc(contents, func(a, b Content) int { return min(len(b.Object.Finalizers), 1) - min(len(a.Object.Finalizers), 1) })
	for _, content := range contents[:min(len(contents), namedContents)] {
		found.add(blockerFor(*content.Resource, content.Object, "still inside"))
		if content.Resource.Is(kube.Pods) {
			found.add(d.node(ctx, content.Object)...)
		}
	}
	if len(unseen) > 0 {
		message := unseen[0].Cause.Message
		if len(unseen) > 1 {
			message += fmt.Sprintf(" (and %d more kinds could not be listed)", len(unseen)-1)
		}
		found.add(v1alpha1.Blocker{Kind: "Unseen", Name: "contents", Message: message})
	}
	return found
}

func (d *Diagnosis) add(blockers ...v1alpha1.Blocker) {
	for _, b := range blockers {
		if !slices.ContainsFunc(d.Blockers, func(have v1alpha1.Blocker) bool {
			return have.Kind == b.Kind && have.Namespace == b.Namespace && have.Name == b.Name
		}) {
			d.Blockers = append(d.Blockers, b)
		}
	}
}
