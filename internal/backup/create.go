package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// create makes the object again. A preview cannot ask the server while the object's container is still missing.
func (a *attempt) create(ctx context.Context, ask bool) error {
	r := a.resource()
	o := fresh(r, a.whole)
	var keys []field
	if r.Is(kube.Secrets) {
		keys = slices.Concat(fieldsIn(o, "data", false), fieldsIn(o, "stringData", true))
	}
	if err := errors.Join(a.allowed(Create, names(keys)), a.pointAtOwners(ctx, o)); err != nil {
		return err
	}
	if warning := rerun(r, a.whole); warning != "" {
		a.warnf("%s", warning)
	}
	volume := a.volumeFor(ctx, o)
	if !ask {
		a.written(o)
		return nil
	}

	created, err := parseReply(a.client.CreateRaw(ctx, r, o.GetNamespace(), encode(o), a.dryRun))
	if r.Is(kube.Services) && kube.Failed(err, v1alpha1.ReasonAdmissionDenied) && strings.Contains(err.Error(), "allocate") {
		a.warnf("its cluster IP or a node port is taken, so it gets new ones")
		dropAddresses(o)
		created, err = parseReply(a.client.CreateRaw(ctx, r, o.GetNamespace(), encode(o), a.dryRun))
	}
	if a.early && (kube.Failed(err, v1alpha1.ReasonAdmissionDenied) || kube.Failed(err, v1alpha1.ReasonUnknownKind)) {
		a.warnf("it may need the objects above, since as things stand %v", err)
	} else if err != nil {
		return err
	}
	if a.written(o); a.dryRun {
		return nil
	}
	a.UID = created.GetUID()
	if !same(r, a.whole, created) {
		a.warnf("the server stored it with changes; a mutating webhook or a new default can do that")
	}
	if err := setManagers(ctx, a.client, r, created, a.whole.GetManagedFields()); err != nil {
		a.warnf("its field managers could not be put back, so the next server-side apply may conflict: %v", err)
	}
	if volume != nil {
		next := volume.DeepCopy()
		next.Spec.ClaimRef.UID, next.Spec.ClaimRef.ResourceVersion = a.UID, ""
		if _, err := update(ctx, a.client, kube.Volumes, mustEncode(volume), mustEncode(next), false); err != nil {
			a.warnf("it stays Pending until spec.claimRef.uid of PersistentVolume %s is taken out: %v", volume.Name, err)
		}
	}
	return nil
}

// owners returns the references that the item had, and those that were taken off it.
func (it *item) owners() []metav1.OwnerReference {
	if it.whole != nil {
		return it.whole.GetOwnerReferences()
	}
	return ownersIn(it.Fields)
}

func ownersIn(fields []field) []metav1.OwnerReference {
	holder := &unstructured.Unstructured{Object: map[string]any{}}
	putBack(holder, slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.In != owners }))
	return holder.GetOwnerReferences()
}

// pointAtOwners gives each reference its owner's present uid. The garbage collector would delete an object whose
// owners are gone, so those are left out.
func (a *attempt) pointAtOwners(ctx context.Context, o *unstructured.Unstructured) error {
	var refs []metav1.OwnerReference
	for _, ref := range o.GetOwnerReferences() {
		uid, err := a.ownerUID(ctx, ref)
		if err != nil {
			return err
		}
		if uid == "" {
			a.warnf("it comes back without its owner %s %s, which is not there", ref.Kind, ref.Name)
			continue
		}
		ref.UID = uid
		refs = append(refs, ref)
	}
	o.SetOwnerReferences(refs)
	return nil
}

// ownerUID returns "" for an owner that is gone. An object that merely has its name is not the owner.
func (a *attempt) ownerUID(ctx context.Context, ref metav1.OwnerReference) (types.UID, error) {
	if owner := a.byUID[ref.UID]; owner != nil && owner.whole != nil && owner.wave < a.wave {
		switch result := owner.result; {
		case result.UID != "":
			return result.UID, nil
		case result.Outcome == Planned:
			return ref.UID, nil
		case result.Outcome != Skipped:
			return "", fmt.Errorf("its owner %s must be restored first", owner.Target)
		}
	}
	kind, known := a.kinds.Load(ref.APIVersion + "/" + ref.Kind)
	r, _ := kind.(kube.Resource)
	var err error
	if !known {
		if r, err = a.client.Resolve(ctx, ref.APIVersion, ref.Kind); err == nil {
			a.kinds.Store(ref.APIVersion+"/"+ref.Kind, r)
		}
	}
	var live *kube.Object
	if err == nil {
		key := types.NamespacedName{Name: ref.Name}
		if r.Namespaced {
			key.Namespace = a.entry.Target.Namespace
		}
		live, err = a.client.Get(ctx, r, key, kube.Detail{})
	}
	switch {
	case err == nil && live.UID == ref.UID && !live.Terminating():
		return ref.UID, nil
	case err == nil || errors.Is(err, kube.ErrNotFound) || kube.Failed(err, v1alpha1.ReasonUnknownKind):
		return "", nil
	default:
		return "", fmt.Errorf("its owner %s %s could not be looked up: %w", ref.Kind, ref.Name, err)
	}
}

// volumeFor lets a claim name its volume only if that is left, and returns the volume if it is still reserved for the
// claim's old uid.
func (a *attempt) volumeFor(ctx context.Context, claim *unstructured.Unstructured) *corev1.PersistentVolume {
	name, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
	if !a.resource().Is(kube.Claims) || name == "" || a.byKey[key(kube.Volumes.Ref(&kube.Object{Name: name}))] != nil {
		return nil
	}
	volume, err := getAs[corev1.PersistentVolume](ctx, a.client, kube.Volumes, types.NamespacedName{Name: name})
	switch {
	case err != nil && !errors.Is(err, kube.ErrNotFound):
		a.warnf("it stays Pending if PersistentVolume %s is gone, or still has the old claim's uid in spec.claimRef: %v", name, err)
	case err != nil || volume.DeletionTimestamp != nil ||
		(volume.Status.Phase != corev1.VolumeAvailable && volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain):
		a.warnf("PersistentVolume %s went with it, so it gets a new, empty volume", name)
		unstructured.RemoveNestedField(claim.Object, "spec", "volumeName")
	case volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == a.entry.Target.UID:
		a.warnf("spec.claimRef of PersistentVolume %s is pointed at it", name)
		return volume
	}
	return nil
}

// isDefaultAccount reports whether the item is the ServiceAccount that Kubernetes puts into each new namespace.
func (it *item) isDefaultAccount() bool {
	return it.Content && it.resource().GroupResource().String() == "serviceaccounts" && it.Target.Name == "default"
}

// complete gives the new default ServiceAccount what the old one had, such as its image pull Secrets.
func (a *attempt) complete(ctx context.Context, live *unstructured.Unstructured) error {
	next, stored := live.DeepCopy(), fresh(a.resource(), a.whole)
	putBack(next, slices.Concat(fieldsIn(stored, "metadata.labels", false), fieldsIn(stored, "metadata.annotations", false)))
	maps.Copy(stored.Object, next.Object)
	if !same(a.resource(), a.whole, stored) {
		return a.end(InTheWay, "the new one has other settings, and is not written over")
	}
	if err := a.allowed(Create, nil); err != nil {
		return err
	}
	if _, err := update(ctx, a.client, a.resource(), encode(live), encode(stored), a.dryRun); err != nil {
		return err
	}
	a.UID = live.GetUID()
	a.written(stored)
	return nil
}
