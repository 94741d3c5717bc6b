package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// owner is an owner reference that can be compared.
type owner struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Name       string    `json:"name"`
	UID        types.UID `json:"uid"`
	Controller bool      `json:"controller,omitempty"`
}

func ownerOf(ref metav1.OwnerReference) owner {
	return owner{ref.APIVersion, ref.Kind, ref.Name, ref.UID, ref.Controller != nil && *ref.Controller}
}

func ownersOf(refs []metav1.OwnerReference) (all []owner) {
	for _, ref := range refs {
		all = append(all, ownerOf(ref))
	}
	return all
}

func controllerOf(all []owner) (owner, bool) {
	if i := slices.IndexFunc(all, func(o owner) bool { return o.Controller }); i >= 0 {
		return all[i], true
	}
	return owner{}, false
}

func ownersIn(fields []field) []metav1.OwnerReference {
	holder := &unstructured.Unstructured{Object: map[string]any{}}
	putBack(holder, slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.In != owners }))
	return holder.GetOwnerReferences()
}

// pointedAt returns a field of ownerReferences with another reference in its place.
func (f field) pointedAt(ref metav1.OwnerReference) field {
	holder := &unstructured.Unstructured{}
	holder.SetOwnerReferences([]metav1.OwnerReference{ref})
	f.Value = fieldsIn(holder, owners, false)[0].Value
	return f
}

// comesLater reports whether another item has not had its turn before this one's first.
func (a *attempt) comesLater(other *item) bool { return other.turn.compare(a.it.turn) >= 0 }

// presentOwners gives each reference its owner's present uid. It leaves out the owners whose turn is still to come, and
// those that are gone, since the garbage collector would delete the object.
func (a *attempt) presentOwners(ctx context.Context, refs []metav1.OwnerReference) (present []metav1.OwnerReference, err error) {
	for _, ref := range refs {
		o := a.restoring(ref.UID)
		if o != nil && a.comesLater(o) && a.it.open == nil {
			continue
		}
		uid, err := a.ownerUID(ctx, ownerOf(ref))
		switch {
		case err != nil:
			return nil, err
		case uid != "":
			ref.UID = uid
			present = append(present, ref)
		case o != nil && o.result.Outcome != Skipped:
			a.lackf("it is without its owner %s, which is not restored", o.Target)
		default:
			a.warnf("it comes back without its owner %s %s, which is not there", ref.Kind, ref.Name)
		}
	}
	return present, nil
}

// ownerUID returns "" for an owner that is gone. An object that merely has its name is not the owner.
func (a *attempt) ownerUID(ctx context.Context, ref owner) (types.UID, error) {
	if o := a.restoring(ref.UID); o != nil && o.isBack() {
		return o.result.UID, nil
	} else if o != nil && a.dryRun && (o.result.Outcome == Planned || a.comesLater(o)) {
		return ref.UID, nil
	}
	live, err := a.getOwner(ctx, a.Target.Namespace, ref)
	if live == nil || live.DeletionTimestamp != nil || !standsFor(live, ref.UID) {
		return "", err
	}
	return live.UID, nil
}

// getOwner returns the object that has the name in a reference, or nil.
func (p *pass) getOwner(ctx context.Context, namespace string, ref owner) (*metav1.PartialObjectMetadata, error) {
	known, _ := p.kinds.Load(ref.APIVersion + "/" + ref.Kind)
	r, resolved := known.(kube.Resource)
	var err error
	if !resolved {
		r, err = p.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	}
	var live *metav1.PartialObjectMetadata
	if err == nil {
		p.kinds.Store(ref.APIVersion+"/"+ref.Kind, r)
		if !r.Namespaced {
			namespace = ""
		}
		live, err = getAs[metav1.PartialObjectMetadata](ctx, p.client, r, types.NamespacedName{Namespace: namespace, Name: ref.Name})
	}
	if err == nil || errors.Is(err, kube.ErrNotFound) || kube.Failed(err, v1alpha1.ReasonUnknownKind) {
		return live, nil
	}
	return nil, fmt.Errorf("its owner %s %s could not be looked up: %w", ref.Kind, ref.Name, err)
}

// ownersGone reports whether the garbage collector is to take an object, since the removal took all its owners.
func (p *pass) ownersGone(ctx context.Context, o metav1.Object, seen map[types.UID]bool) (bool, error) {
	seen[o.GetUID()] = true
	defer delete(seen, o.GetUID())
	for _, ref := range o.GetOwnerReferences() {
		if removed := p.byUID[ref.UID]; removed == nil || !removed.gone() || seen[ref.UID] {
			return false, nil
		}
		live, err := p.getOwner(ctx, o.GetNamespace(), ownerOf(ref))
		if err != nil {
			return false, err
		}
		if live != nil && live.UID == ref.UID && live.DeletionTimestamp == nil {
			if gone, err := p.ownersGone(ctx, live, seen); !gone {
				return false, err
			}
		}
	}
	return len(o.GetOwnerReferences()) > 0, nil
}
