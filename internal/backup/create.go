package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// enforceLabel sets the Pod Security level that a namespace holds new Pods to.
const enforceLabel = "pod-security.kubernetes.io/enforce"

// create makes the object again. A preview cannot ask the server while the object's container is still missing.
func (a *attempt) create(ctx context.Context, ask bool) error {
	o := fresh(a.kind(), a.object)
	var keys []field
	if a.it.is(kube.Secrets) {
		keys = slices.Concat(fieldsIn(o, "data", false), fieldsIn(o, "stringData", true))
	}
	if !a.dryRun && a.it.result.Action != Create && a.Action != Create {
		return errChanged
	}
	a.Action, a.Fields = Create, names(keys)
	for _, need := range a.it.needs {
		if need.turn.compare(a.it.turn) < 0 && need.unusable {
			return fmt.Errorf("%s must be restored first, or it would be made anew", need.Target)
		}
	}
	owners, err := a.presentOwners(ctx, a.object.GetOwnerReferences())
	if err != nil {
		return err
	}
	o.SetOwnerReferences(owners)
	if a.SkipStatus && isCustom(a.kind()) {
		delete(o.Object, "status")
	}
	if stop, err := a.prepareStorage(ctx, o); stop || err != nil {
		return err
	}
	if differently := comesBackChanged(a.kind(), a.object); differently != "" {
		a.warnf("%s", differently)
	}
	var created *unstructured.Unstructured
	if ask {
		created, err = a.send(ctx, o)
	}
	if a.early && (kube.Failed(err, v1alpha1.ReasonAdmissionDenied) || kube.Failed(err, v1alpha1.ReasonUnknownKind)) {
		a.warnf("it may need the objects above, since as things stand %v", err)
	} else if err != nil {
		return err
	}
	if err := a.written(o); err != nil || a.dryRun {
		return errors.Join(err, a.conclude(""))
	}
	a.created = true
	return a.resume(ctx, created, true)
}

// send creates the object, marked as half restored.
func (a *attempt) send(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	post := func(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		o.SetManagedFields([]metav1.ManagedFieldsEntry{mark(restoring+string(a.Target.UID), a.Target.APIVersion)})
		return parseReply(a.client.CreateRaw(ctx, a.kind(), o.GetNamespace(), encode(o), a.dryRun))
	}
	if level := o.GetLabels()[enforceLabel]; a.it.is(kube.Namespaces) && !a.last && level != "" && level != "privileged" {
		lenient := o.DeepCopy()
		remove(lenient, "metadata.labels", enforceLabel)
		// A policy may insist on the label.
		if created, err := post(lenient); !kube.Failed(err, v1alpha1.ReasonAdmissionDenied) {
			return created, err
		}
	}
	created, err := post(o)
	failure, refused := errors.AsType[*kube.Failure](err)
	if refused && a.it.is(kube.Services) && slices.ContainsFunc(failure.Invalid, isAddress) {
		a.warnf("its cluster IP or a node port is taken, so it gets new ones")
		dropAddresses(o)
		return post(o)
	}
	return created, err
}

func isAddress(field string) bool {
	return strings.HasPrefix(field, "spec.clusterIP") || strings.HasSuffix(strings.ToLower(field), "nodeport")
}

// resume gives an object what it could not be created with: its status, its volume, its later owners and rules, and
// last its field managers. One that someone else has made with the same content gets only the first two.
func (a *attempt) resume(ctx context.Context, live *unstructured.Unstructured, ours bool) (err error) {
	a.UID = live.GetUID()
	half := a.created || halfRestored(live, a.Target.UID)
	if half && !a.compared {
		a.compare(live)
	}
	var todo []string
	if a.statusDue(live) {
		todo = append(todo, "status")
	}
	volume, err := a.volumeDue(ctx, live)
	if err != nil {
		return err
	} else if volume != nil {
		todo = append(todo, "volume:"+volume.Name)
	}
	var late []field
	if ours {
		if late, err = a.lateFields(ctx, live); err != nil {
			return err
		}
	}
	if todo = append(todo, names(late)...); half {
		todo = append(todo, "field managers")
	}
	if len(todo) == 0 {
		return a.conclude("an object with the same content is there")
	}
	if err := a.allowed(PutBack, todo); err != nil {
		return err
	}
	if a.dryRun {
		a.wrote = true
		return a.conclude("")
	}
	a.wrote = a.wrote || half // The reply to its create may have been lost.
	if live, err = a.putStatusBack(ctx, live); err != nil {
		return err
	}
	if err := a.bind(ctx, live, volume); err != nil {
		return err
	}
	if a.waits = ours && !a.last; a.waits {
		return a.conclude("")
	}
	if live, err = a.addLate(ctx, live, late); err != nil {
		return err
	}
	if half {
		if err := a.putManagersBack(ctx, live); refusedForGood(err) {
			a.warnf("its field managers could not be put back, so the next server-side apply may conflict: %v", err)
		} else if err != nil {
			return err
		}
	}
	return a.conclude("")
}

// refusedForGood reports whether the server has answered no, so that another try would not help.
func refusedForGood(err error) bool {
	failure, answered := errors.AsType[*kube.Failure](err)
	return answered && failure.Reason != v1alpha1.ReasonAPIUnavailable
}

// compare judges what the server made of the object.
func (a *attempt) compare(live *unstructured.Unstructured) {
	a.compared = true
	if changed := lacking(a.kind(), a.object, live); len(changed) > 0 {
		a.lackf("the server dropped or changed %s; a newer schema or a mutating webhook can do that", words.List(changed))
	} else if !same(a.kind(), a.object, live) && !a.it.is(kube.Namespaces) {
		a.warnf("the server stored it with additions; a mutating webhook or a new default can do that")
	}
}

// lateFields returns the owners and the rule that the object had, lacks, and can be given.
func (a *attempt) lateFields(ctx context.Context, live *unstructured.Unstructured) ([]field, error) {
	absent := func(in string) []field {
		present := fieldsIn(live, in, false)
		return slices.DeleteFunc(fieldsIn(a.object, in, false), func(f field) bool { return slices.ContainsFunc(present, f.samePlace) })
	}
	var late []field
	if a.it.is(kube.Namespaces) {
		late = slices.DeleteFunc(absent("metadata.labels"), func(f field) bool { return f.Key != enforceLabel })
	}
	for _, f := range absent(owners) {
		for _, ref := range ownersIn([]field{f}) {
			if o := a.restoring(ref.UID); o != nil && (a.dryRun || !a.last) && a.comesLater(o) {
				late = append(late, f)
				continue
			}
			present, err := a.presentOwners(ctx, []metav1.OwnerReference{ref})
			if err != nil {
				return nil, err
			}
			for _, ref := range present {
				late = append(late, f.pointedAt(ref))
			}
		}
	}
	return late, nil
}

func (a *attempt) addLate(ctx context.Context, live *unstructured.Unstructured, late []field) (*unstructured.Unstructured, error) {
	if len(late) == 0 {
		return live, nil
	}
	next := live.DeepCopy()
	putBack(next, late)
	reply, err := parseReply(update(ctx, a.client, a.kind(), encode(live), encode(next), false))
	if refusedForGood(err) {
		a.lackf("%s could not be put back: %v", words.List(names(late)), err)
		return live, nil
	} else if err != nil {
		return nil, err
	}
	a.wrote = true
	if absent, _ := putBack(reply.DeepCopy(), late); len(absent) > 0 {
		a.lackf("the server did not keep %s; a mutating webhook may have taken it off", words.List(names(absent)))
	}
	return reply, nil
}

// putManagersBack ends the restore of an object. A create makes its sender the owner of every field, with whom the
// next server-side apply of Helm or kubectl would conflict.
func (a *attempt) putManagersBack(ctx context.Context, live *unstructured.Unstructured) error {
	ourStatus := slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == kube.FieldManager && e.Subresource == "status"
	})
	managers := slices.DeleteFunc(a.object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "status" && !ourStatus
	})
	for _, e := range live.GetManagedFields() { // Whoever has written since the create stays.
		if !slices.ContainsFunc(managers, func(earlier metav1.ManagedFieldsEntry) bool {
			return earlier.Manager == e.Manager && earlier.Operation == e.Operation && earlier.Subresource == e.Subresource
		}) {
			managers = append(managers, e)
		}
	}
	patch := &metav1.PartialObjectMetadata{}
	patch.UID, patch.ManagedFields = live.GetUID(), succeeding(managers, a.Target.UID, a.Target.APIVersion)
	if isCustom(a.kind()) { // Its managers are how a later restore knows that a controller has written a status.
		patch.ResourceVersion = live.GetResourceVersion()
	}
	_, err := a.client.MergeRaw(ctx, a.kind(), a.name(), mustEncode(patch), false)
	return err
}

// isDefaultAccount reports whether the item is the ServiceAccount that Kubernetes puts into each new namespace.
func (it *item) isDefaultAccount() bool {
	return it.Content && it.is(kube.ServiceAccounts) && it.Target.Name == "default"
}

// completeAccount gives the new default ServiceAccount what the old one had, such as its image pull Secrets.
func (a *attempt) completeAccount(ctx context.Context, live *unstructured.Unstructured) error {
	next, stored := live.DeepCopy(), fresh(a.kind(), a.object)
	putBack(next, slices.Concat(fieldsIn(stored, "metadata.labels", false), fieldsIn(stored, "metadata.annotations", false)))
	maps.Copy(stored.Object, next.Object)
	if !same(a.kind(), a.object, stored) {
		return a.inTheWay("the new one has other settings, and is not written over")
	}
	if err := a.allowed(Create, nil); err != nil {
		return err
	}
	stored.SetManagedFields(succeeding(a.object.GetManagedFields(), a.Target.UID, a.Target.APIVersion))
	if _, err := update(ctx, a.client, a.kind(), encode(live), encode(stored), a.dryRun); err != nil {
		return err
	}
	a.UID = live.GetUID()
	return errors.Join(a.written(stored), a.conclude(""))
}
