package diagnose

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// CheckNoDependents refuses the replacement of a Secret that is seen to own something, which would lose its owner.
// What the account may not list is not seen.
func (d *Diagnoser) CheckNoDependents(ctx context.Context, secret *kube.Object) error {
	owned, err := remember(&d.memo, "owned in "+secret.Namespace, func() (Inventory, error) {
		return d.survey(ctx, secret.Namespace, true), ctx.Err()
	})
	if err != nil {
		return err
	}
	var blockers []v1alpha1.Blocker
	for _, content := range owned.Objects {
		if slices.ContainsFunc(content.Object.Owners, func(ref metav1.OwnerReference) bool { return ref.UID == secret.UID }) {
			blockers = append(blockers, v1alpha1.Blocker{
				Kind: content.Resource.Kind, Namespace: secret.Namespace, Name: content.Object.Name, Message: "names the Secret as its owner",
			})
		}
	}
	if len(blockers) == 0 {
		return nil
	}
	return kube.Failf(v1alpha1.ReasonImmutable, "it is immutable, and cannot be created again while it owns %s %s; take that owner reference off first",
		blockers[0].Kind, blockers[0].Name).With(blockers...)
}
