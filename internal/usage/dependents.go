package usage

import (
	"context"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// CheckNoDependents refuses the replacement of a Secret that is seen to own something, which would lose its owner.
// What the account may not list is not seen.
func (ch *Checker) CheckNoDependents(ctx context.Context, secret *kube.Object) error {
	owned, err := inventory.Remember(ch.reader, "owned in "+secret.Namespace, func() (*inventory.Inventory, error) {
		hasOwner := func(i inventory.Item) bool { return len(i.Object.Owners) > 0 }
		return ch.reader.LookOrGap(ctx, inventory.Search{Namespace: secret.Namespace, Keep: hasOwner}), ctx.Err()
	})
	if err != nil {
		return err
	}
	for _, gap := range owned.Gaps {
		if gap.Class == inventory.Failed || gap.Class == inventory.TooLarge {
			return gap.Cause
		}
	}
	var blockers []v1alpha1.Blocker
	for _, dependent := range owned.Dependents(secret.UID) {
		blockers = append(blockers, dependent.Blocker("names the Secret as its owner"))
	}
	if len(blockers) == 0 {
		return nil
	}
	return kube.Failf(v1alpha1.ReasonImmutable, "it is immutable, and cannot be created again while it owns %s %s; take that owner reference off first",
		blockers[0].Kind, blockers[0].Name).With(blockers...)
}
