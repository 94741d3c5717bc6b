package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// The finalizers with which Kubernetes keeps a volume while it is used.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)

// CheckStorageUnused applies ifInUse to finalizers that are to leave a claim, a volume or a volume's attachment.
func (ch *Checker) CheckStorageUnused(ctx context.Context, r kube.Resource, o *kube.Object, taking []string, policy v1alpha1.InUsePolicy) ([]string, error) {
	refuse := policy != v1alpha1.InUseRemove
	users, err := ch.StorageUsers(ctx, r, o, taking)
	switch {
	case len(users) > 0 && refuse:
		failure := kube.Failf(v1alpha1.ReasonInUse, "it is in use by %s; delete that first, or set ifInUse: Remove", users[0].Ref())
		for _, user := range users {
			failure = failure.With(user.Blocker(user.Role + "; " + user.Cure))
		}
		return nil, failure
	case len(users) > 0:
		return []string{"its protection went while it was in use by " + users[0].Ref().String()}, nil
	case err == nil:
		return nil, nil
	}
	// An account needs the rights to look only for Kubernetes' own two finalizers.
	_, optional := errors.AsType[attachmentsUnseen](err)
	optional = optional || (!slices.Contains(taking, ClaimProtection) && !slices.Contains(taking, VolumeProtection))
	if refuse && (!optional || !inventory.IsForbidden(err)) {
		return nil, err
	}
	return []string{fmt.Sprintf("could not check whether the storage is in use: %v", err)}, nil
}

// StorageUser is an object that uses a claim, a volume or an attachment. Its Role says how, and its Cure how that ends.
type StorageUser struct {
	inventory.Item
	Role, Cure string
}

func ignoreNotFound(err error) error {
	if errors.Is(err, kube.ErrNotFound) {
		return nil
	}
	return err
}

// attachmentsUnseen is a failure to list VolumeAttachments.
type attachmentsUnseen struct{ error }

func (e attachmentsUnseen) Unwrap() error { return e.error }

// StorageUsers returns what uses the storage that any of these finalizers protect. Drivers name their finalizers
// freely, so on a volume and an attachment every one counts.
func (ch *Checker) StorageUsers(ctx context.Context, r kube.Resource, o *kube.Object, finalizers []string) ([]StorageUser, error) {
	finalizers = slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents
	})
	switch {
	case len(finalizers) == 0:
		return nil, nil
	case r.Is(kube.Claims):
		// While Kubernetes' own finalizer stays, the claim cannot go from under a Pod, whatever else it loses.
		if slices.Contains(o.Finalizers, ClaimProtection) && !slices.Contains(finalizers, ClaimProtection) {
			return nil, nil
		}
		mounts, err := ch.mountsOf(ctx, o)
		return podsOf(mounts, "mounts the claim", "delete it, and Kubernetes releases the claim"), err
	case r.Is(kube.Volumes):
		return ch.volumeUsers(ctx, o, slices.ContainsFunc(finalizers, func(name string) bool { return name != VolumeProtection }))
	case r.Is(kube.VolumeAttachments):
		return ch.attachmentUsers(ctx, o)
	default:
		return nil, nil
	}
}

// mount is a scheduled Pod's use of a claim.
type mount struct {
	pod                 *kube.Object
	node                string
	finished, ephemeral bool
}

func podsOf(mounts []mount, role, cure string) []StorageUser {
	var pods []StorageUser
	for _, m := range mounts {
		pods = append(pods, StorageUser{inventory.Item{Resource: &kube.Pods, Object: m.pod}, role, cure})
	}
	return pods
}

// mountsOf follows Kubernetes' rule: every scheduled Pod holds its claims, even one that has finished. An ephemeral
// volume's claim is held only by the Pod that owns it, and only until that has been shut down.
func (ch *Checker) mountsOf(ctx context.Context, claim *kube.Object) ([]mount, error) {
	mounts, err := inventory.Remember(ch.reader, claim.Namespace, func() (map[string][]mount, error) {
		mounts := map[string][]mount{}
		_, err := inventory.CollectAs(ctx, ch.reader, kube.Pods, claim.Namespace, func(o *kube.Object, pod *corev1.Pod) (none mount) {
			for _, volume := range pod.Spec.Volumes {
				name := claimOf(pod, volume)
				if name != "" && pod.Spec.NodeName != "" && !slices.ContainsFunc(mounts[name], func(m mount) bool { return m.pod == o }) {
					mounts[name] = append(mounts[name], mount{o, pod.Spec.NodeName, finished(pod), volume.Ephemeral != nil})
				}
			}
			return none
		})
		return mounts, err
	})
	return slices.DeleteFunc(slices.Clone(mounts[claim.Name]), func(m mount) bool {
		owner := claim.Controller()
		return m.ephemeral && (owner == nil || owner.UID != m.pod.UID || (m.pod.Terminating() && m.pod.GraceSeconds == 0))
	}), err
}

// boundClaim returns the claim that a volume is bound to, if that exists.
func (ch *Checker) boundClaim(ctx context.Context, volume *corev1.PersistentVolume) (*kube.Object, error) {
	ref := volume.Spec.ClaimRef
	if ref == nil || ref.Name == "" {
		return nil, nil
	}
	claim, err := ch.reader.Client.Get(ctx, kube.Claims, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, kube.Detail{})
	if errors.Is(err, kube.ErrNotFound) || (err == nil && ref.UID != "" && ref.UID != claim.UID) {
		return nil, nil
	}
	return claim, err
}

func (ch *Checker) volumeUsers(ctx context.Context, o *kube.Object, withAttachments bool) ([]StorageUser, error) {
	volume, err := kube.GetAs[corev1.PersistentVolume](ctx, ch.reader.Client, kube.Volumes, o.Key())
	if err != nil {
		return nil, err
	}
	var users []StorageUser
	claim, err := ch.boundClaim(ctx, volume)
	if claim != nil {
		users = append(users, StorageUser{inventory.Item{Resource: &kube.Claims, Object: claim},
			"claims the volume", "delete it, and Kubernetes releases the volume"})
	}
	if !withAttachments {
		return users, err
	}
	attachments, listErr := inventory.Remember(ch.reader, "", func() (map[string][]StorageUser, error) {
		byVolume := map[string][]StorageUser{}
		_, err := inventory.CollectAs(ctx, ch.reader, kube.VolumeAttachments, "", func(o *kube.Object, a *storagev1.VolumeAttachment) (none StorageUser) {
			if name := a.Spec.Source.PersistentVolumeName; name != nil {
				byVolume[*name] = append(byVolume[*name], StorageUser{inventory.Item{Resource: &kube.VolumeAttachments, Object: o},
					"attaches the volume to Node " + a.Spec.NodeName, "it goes once the driver has detached the volume"})
			}
			return none
		})
		return byVolume, err
	})
	if listErr != nil {
		listErr = attachmentsUnseen{listErr}
	}
	return append(users, attachments[o.Name]...), cmp.Or(err, listErr)
}

// attachmentUsers returns the Pods that run with the volume on the attachment's node or, without any, the Node if
// its kubelet still reports the volume as mounted.
func (ch *Checker) attachmentUsers(ctx context.Context, o *kube.Object) ([]StorageUser, error) {
	attachment, err := kube.GetAs[storagev1.VolumeAttachment](ctx, ch.reader.Client, kube.VolumeAttachments, o.Key())
	if err != nil {
		return nil, err
	}
	volume := &corev1.PersistentVolume{}
	if source := attachment.Spec.Source; source.InlineVolumeSpec != nil {
		volume.Spec = *source.InlineVolumeSpec
	} else if source.PersistentVolumeName != nil {
		if volume, err = kube.GetAs[corev1.PersistentVolume](ctx, ch.reader.Client, kube.Volumes, types.NamespacedName{Name: *source.PersistentVolumeName}); err != nil {
			return nil, ignoreNotFound(err)
		}
	}
	claim, err := ch.boundClaim(ctx, volume)
	var mounts []mount
	if claim != nil {
		mounts, err = ch.mountsOf(ctx, claim)
	}
	name := attachment.Spec.NodeName
	if mounts = slices.DeleteFunc(mounts, func(m mount) bool { return m.finished || m.node != name }); len(mounts) > 0 || volume.Spec.CSI == nil {
		return podsOf(mounts, "mounts the volume on Node "+name, "delete it, and Kubernetes has the volume detached"), err
	}
	node, nodeErr := inventory.Get[corev1.Node](ctx, ch.reader, kube.Nodes, types.NamespacedName{Name: name})
	if nodeErr == nil && slices.ContainsFunc(node.Status.VolumesInUse, func(used corev1.UniqueVolumeName) bool {
		return strings.HasSuffix(string(used), "/"+volume.Spec.CSI.Driver+"^"+volume.Spec.CSI.VolumeHandle)
	}) {
		return []StorageUser{{inventory.Item{Resource: &kube.Nodes, Object: &kube.Object{Name: name, UID: node.UID}},
			"reports the volume as mounted", "if the machine is off for good, delete the Node or taint it node.kubernetes.io/out-of-service"}}, nil
	}
	return nil, cmp.Or(err, ignoreNotFound(nodeErr))
}
