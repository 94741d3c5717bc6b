package backup

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// reclaim is the policy that a volume had before a removal set it to Retain, and the claim that it was bound to.
type reclaim struct {
	Policy corev1.PersistentVolumeReclaimPolicy `json:"policy"`
	Claim  v1alpha1.ObjectReference             `json:"claim"`
}

// reclaimBetween returns nil unless a volume's policy changes to Retain.
func reclaimBetween(before, after *unstructured.Unstructured) *reclaim {
	was, _ := decodeAs[corev1.PersistentVolume](encode(before), nil)
	is, _ := decodeAs[corev1.PersistentVolume](encode(after), nil)
	if was == nil || is == nil || retained(was) || !retained(is) {
		return nil
	}
	return &reclaim{Policy: was.Spec.PersistentVolumeReclaimPolicy, Claim: claimIn(was)}
}

// putPolicyBack undoes a Retain once the volume is bound again. Any sooner, the old policy would destroy the data.
func (a *attempt) putPolicyBack(ctx context.Context) error {
	was := a.it.Reclaim
	volume, err := getAs[corev1.PersistentVolume](ctx, a.client, kube.Volumes, a.name())
	if own := a.restoring(a.Target.UID); errors.Is(err, kube.ErrNotFound) && a.dryRun && own != nil && own.result.Outcome == Planned {
		a.wrote = true
		return errors.Join(a.allowed(PutBack, was.names()), a.conclude(""))
	} else if err != nil {
		return err
	}
	switch policy := volume.Spec.PersistentVolumeReclaimPolicy; {
	case !standsFor(volume, a.Target.UID):
		return a.inTheWay("another volume has this name (uid %s), and keeps its reclaim policy", volume.UID)
	case policy == was.Policy:
		a.UID = volume.UID
		return a.conclude("its reclaim policy is " + string(policy))
	case !retained(volume):
		return a.inTheWay("its reclaim policy is %s now, and is not written over", policy)
	}
	a.UID = volume.UID
	if ready, err := a.boundAgain(ctx, volume); err != nil {
		return err
	} else if !ready {
		return a.end(Incomplete, "its reclaim policy stays Retain, and not %s, until %s is bound to it again", was.Policy, was.Claim)
	}
	if err := a.allowed(PutBack, was.names()); err != nil {
		return err
	}
	next := volume.DeepCopy()
	next.Spec.PersistentVolumeReclaimPolicy = was.Policy
	reply, err := decodeAs[corev1.PersistentVolume](update(ctx, a.client, kube.Volumes, mustEncode(volume), mustEncode(next), a.dryRun))
	if err != nil {
		return err
	}
	if a.wrote = true; retained(reply) {
		a.lackf("the server kept the reclaim policy Retain; a mutating webhook can do that")
	}
	return a.conclude("")
}

func (r *reclaim) names() []string { return []string{"reclaimPolicy:" + string(r.Policy)} }

// boundAgain reports whether the volume's claim is there to stay, or in a preview would be.
func (a *attempt) boundAgain(ctx context.Context, volume *corev1.PersistentVolume) (bool, error) {
	was := a.it.Reclaim.Claim
	it := a.byUID[was.UID]
	if a.dryRun && it != nil && it.result.Outcome == Planned {
		return true, nil
	}
	claim, err := a.liveClaim(ctx, was)
	// The claim that was there before may be waiting for a cascade to reach it.
	if claim == nil || claim.DeletionTimestamp != nil || (claim.UID == was.UID && it != nil && it.gone() && !it.isBack()) {
		return false, err
	}
	holder := claimIn(volume).UID
	if holder == claim.UID && claim.Status.Phase == corev1.ClaimBound && volume.Status.Phase == corev1.VolumeBound {
		return true, nil
	}
	if a.patient && (holder == "" || holder == claim.UID) {
		return false, errNotYet
	}
	return false, nil
}
