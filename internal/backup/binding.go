package backup

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"excise.dev/excise/internal/kube"
)

// awaitBindings holds a wave with a LimitRange back until the restored claims are bound to their volumes. Binding is an
// update, which a LimitRange that is newer than the claim can refuse for good.
func (r *Restoration) awaitBindings(ctx context.Context, next []*item) {
	isLimit := func(it *item) bool { return it.result.Outcome == Planned && it.Target.Kind == "LimitRange" }
	if !slices.ContainsFunc(next, isLimit) {
		return
	}
	var unbound []*item
	for _, w := range r.waves {
		for _, it := range w.items {
			if it.is(kube.Claims) && it.result.Outcome == Restored {
				unbound = append(unbound, it)
			}
		}
	}
	_ = wait.PollUntilContextTimeout(ctx, longestPause/4, retryFor, true, func(ctx context.Context) (bool, error) {
		unbound = slices.DeleteFunc(unbound, func(it *item) bool {
			name := types.NamespacedName{Namespace: it.Target.Namespace, Name: it.Target.Name}
			claim, err := getAs[corev1.PersistentVolumeClaim](ctx, r.client, kube.Claims, name)
			return err == nil && (claim.Spec.VolumeName == "" || claim.Status.Phase == corev1.ClaimBound)
		})
		return len(unbound) == 0, nil
	})
	for _, it := range unbound {
		it.result.Warnings = append(it.result.Warnings, "it was not seen to bind before a LimitRange came back, which may now keep it Pending")
	}
}
