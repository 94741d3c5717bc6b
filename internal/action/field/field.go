// Package field plans what a FieldRemoval does to one object. It works on the names of fields and sees no value.
package field

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

const (
	noun = "field"
	// maxTaking leaves room for the guards among the 10,000 operations that the server takes in one JSON Patch.
	maxTaking = 9_000
)

var lastApplied = kube.Field{Type: kube.AnnotationField, Name: corev1.LastAppliedConfigAnnotation}

type planner struct {
	matcher
	ifInUse v1alpha1.InUsePolicy
}

// New returns the planner of a FieldRemoval.
func New(spec v1alpha1.FieldRemovalSpec) action.Planner {
	return planner{newMatcher(spec), spec.IfInUse}
}

func (p planner) Traits() action.Traits {
	missing := slices.ContainsFunc(p.owners, func(owner v1alpha1.OwnerPattern) bool { return owner.Missing })
	return action.Traits{Noun: noun, Sought: p.sought(), LooksUpOwners: missing}
}

func (p planner) Detail(r kube.Resource) kube.Detail {
	return kube.FieldDetail(r, len(p.byType[kube.TaintField]) > 0, len(p.byType[kube.KeyField]) > 0)
}

func (planner) Present(_ kube.Resource, o *kube.Object) []string { return spell(o, present(o)) }

func present(o *kube.Object) []kube.Field { return slices.Concat(o.Fields(), o.Shape.Applied) }

func (p planner) Plan(s *action.Subject) action.Change {
	o, owners := s.Object, ptr.Deref(s.Owners, action.OwnerFacts{})
	taking, spared := p.match(present(o), owners.Gone)
	c := action.Change{Kept: keptRemark(o, spared), Warnings: owners.Doubts}
	if len(taking) == 0 {
		return c
	}
	if len(taking) > maxTaking {
		c.Steps = []action.Step{{Refusal: kube.Failf(v1alpha1.ReasonInvalidSpec,
			"%d of its fields match, and one patch takes at most %d; take them off with several narrower patterns", len(taking), maxTaking)}}
		return c
	}
	step := action.Step{
		Taking: spell(o, taking), Patch: kube.GuardVersion(o).RemoveFields(o, taking),
		Warnings: slices.Concat(owners.Doubts, warnings(o, taking)), Requires: action.FieldsUnused, IfInUse: p.ifInUse,
	}
	if !slices.Contains(taking, lastApplied) {
		step.AppliedFields = among(taking, o.Shape.Applied)
	}
	var keys []string
	for _, f := range among(taking, o.Fields()) {
		if f.Type == kube.KeyField {
			keys = append(keys, f.Name)
		}
	}
	if len(keys) > 0 && o.Shape.Immutable {
		step.Refusal = kube.Failf(v1alpha1.ReasonImmutable,
			"it is immutable, so %s cannot be removed; create a copy without it, point the consumers at the copy, and delete this one",
			words.Named("key", keys))
	}
	if left := slices.DeleteFunc(slices.Clone(o.Owners), func(ref metav1.OwnerReference) bool {
		return slices.Contains(taking, kube.OwnerFieldOf(ref))
	}); len(left) < len(o.Owners) {
		step.OwnersLeft = left
	}
	c.Steps = []action.Step{step}
	return c
}

func among(fields, others []kube.Field) []kube.Field {
	set := sets.New(others...)
	return slices.DeleteFunc(slices.Clone(fields), func(f kube.Field) bool { return !set.Has(f) })
}

// spell names fields as status does, each once. Where an object refers to two owners of one name, the uid is added:
// otherwise the one that stays would pass for the one that was to go.
func spell(o *kube.Object, fields []kube.Field) []string {
	var names []string
	for _, f := range fields {
		name := f.String()
		isTwin := func(other kube.Field) bool { return other.String() == name && other != f }
		if f.Type == kube.OwnerField && slices.ContainsFunc(present(o), isTwin) {
			name += " (" + string(f.UID) + ")"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// warnings name whoever will put a field back, and what else the change leads to.
func warnings(o *kube.Object, taking []kube.Field) []string {
	var all []string
	names := spell(o, taking)
	for _, writer := range o.Writers {
		if applied := sets.New(writer.Set...).Intersection(sets.New(names...)); writer.Applies && len(applied) > 0 {
			all = append(all, fmt.Sprintf("field manager %s applied %s, and its next apply will put that back; take it out of that manifest",
				writer.Manager, words.List(sets.List(applied))))
		}
	}
	if applied := among(taking, o.Shape.Applied); len(applied) > 0 {
		all = append(all, fmt.Sprintf(
			"the manifest last applied with kubectl lists %s, and applying it again will put that back; take it out there",
			words.List(spell(o, applied))))
	}
	if o.Shape.Unreadable && !slices.Contains(taking, lastApplied) {
		all = append(all, "the "+lastApplied.Name+" annotation cannot be parsed, so it was left alone and may still list these fields")
	}
	if owner := o.Controller(); owner != nil && slices.Contains(taking, kube.OwnerFieldOf(*owner)) {
		all = append(all, fmt.Sprintf("%s %s controlled it; if that exists, it may adopt it again or make another", owner.Kind, owner.Name))
	}
	if kube.TakesEveryManager(o, taking) {
		all = append(all,
			"no field manager is left, so the next server-side apply gives its fields to before-first-apply and may conflict with that")
	}
	return all
}
