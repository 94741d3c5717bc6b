package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/target"
	"excise.dev/excise/internal/words"
)

const (
	// namesKept bounds the finalizers or keys remembered to say what was there instead.
	namesKept = 200
	// maxUnchanged bounds the results of objects that are left as they are. More are only counted.
	maxUnchanged = 100_000
)

// survey sorts the objects that are there now into those that a run will work on and those that it will not.
type survey struct {
	*worker
	plan    *plan
	objects []*observation
	// found has each uid once, though several groups may serve it, and lines are what the digest is made of.
	found     map[types.UID]bool
	lines     []string
	omitted   target.Omissions
	unchanged int

	// These explain an empty plan.
	seen, live    int
	present       map[string]bool
	kept, instead string
}

// makePlan is the source of a Once run. It decides which objects the run will touch, and writes to none.
func makePlan(ctx context.Context, s *session, send func(update)) error {
	v := &survey{worker: s.newWorker(), plan: &plan{approval: s.Approved, sealed: s.Approved != nil || s.spec.ExpectPlan != ""},
		found: map[types.UID]bool{}, omitted: target.Omissions{}, present: map[string]bool{}}
	kinds, err := v.targetKinds(ctx)
	if err != nil {
		return err
	}
	description := target.Summarize(s.Removal, kinds)
	send(update{target: description})
	for _, r := range kinds {
		if named, ok := s.selection.Named(*r); ok {
			err = v.surveyNamed(ctx, r, named)
		} else {
			err = v.surveyList(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(v.objects, func(a, b *observation) int {
		return compareTargets(a.Resource.Kind, b.Resource.Kind, a.Object, b.Object)
	})
	if v.plan.targets == 0 && !v.named(kinds) {
		v.plan.nothing = v.explainNothing(description)
	}
	if s.spec.Mode != v1alpha1.ModeContinuous {
		slices.Sort(v.lines)
		v.plan.digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(strings.Join(slices.Compact(v.lines), "\n"))))
	}
	v.expect()
	send(update{session: s, target: description, warnings: v.omitted.Warnings(), objects: v.objects, plan: v.plan})
	return nil
}

func compareTargets(kindA, kindB string, a, b *kube.Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(kindA, kindB))
}

func (v *survey) named(kinds []*kube.Resource) bool {
	if len(kinds) != 1 {
		return false
	}
	_, named := v.selection.Named(*kinds[0])
	return named
}

func (v *survey) surveyNamed(ctx context.Context, r *kube.Resource, named *kube.Object) error {
	seen := &observation{Subject: action.Subject{Resource: r, Object: named}}
	o, err := v.client.Get(ctx, *r, named.Key(), v.executor.Detail(*r, false))
	switch {
	case errors.Is(err, kube.ErrNotFound):
		seen.report = seen.Report(v1alpha1.OutcomeNotFound, "", "not found").Note(v.selection.Instead(ctx, v.client, *r, []string{named.Namespace}))
	case err != nil:
		return err
	case named.UID != "" && o.UID != named.UID:
		seen.report = seen.Report(v1alpha1.OutcomeReplaced, "", "the name now has uid %s, not %s, and was left alone", o.UID, named.UID)
	default:
		return v.consider(ctx, r, o, true)
	}
	v.leave(seen)
	return nil
}

func (v *survey) surveyList(ctx context.Context, r *kube.Resource) error {
	namespaces, err := v.selection.Namespaces(ctx, v.client, *r, v.omitted)
	if err != nil {
		return err
	}
	for _, namespace := range namespaces {
		var failure error
		_, err := v.client.List(ctx, v.selection.Query(*r, namespace, v.executor.Detail(*r, false)), func(o *kube.Object) bool {
			failure = v.consider(ctx, r, o, false)
			return failure == nil
		})
		if err = cmp.Or(err, failure); err != nil {
			return err
		}
	}
	if v.seen == 0 && v.instead == "" {
		v.instead = v.selection.Instead(ctx, v.client, *r, namespaces)
	}
	return nil
}

func (v *survey) consider(ctx context.Context, r *kube.Resource, o *kube.Object, named bool) (err error) {
	if o.UID == "" {
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "%s has no uid, so no write to it can be guarded", r.Ref(o))
	}
	if v.found[o.UID] {
		return nil
	}
	v.found[o.UID] = true
	v.seen++
	seen := &observation{Subject: action.Subject{Resource: r, Object: o}}
	change := v.planner.Plan(&seen.Subject)
	excluded := v.exclusion(&seen.Subject, change)
	v.omitted.Set(seen.Ref(), excluded)
	onePass := v.spec.Mode == v1alpha1.ModeContinuous
	switch {
	case (!named || onePass) && (excluded.Why != "" || v.selection.EligibleAt(o).After(v.Clock.Now())):
		return nil
	case (change.Dormant && (!named || onePass)) || (onePass && change.Due.After(v.Clock.Now())):
		v.live++
		return nil
	case !change.HasWork():
		v.noteAbsent(seen, change)
		return nil
	}
	if seen.finding, err = v.assess(ctx, &seen.Subject, &change, ""); err != nil {
		return err
	}
	if _, approved := v.Approved[o.UID]; !Settled(seen.outcome()) && ((v.Approved != nil && !approved) || (v.plan.sealed && change.Dormant)) {
		seen.finding = finding{report: seen.Report(v1alpha1.OutcomeSkipped, "", "left alone, as it was not in the preview")}
	}
	if Settled(seen.outcome()) {
		v.leave(seen)
		return nil
	}
	if v.plan.targets++; v.plan.targets > int(v.spec.MaxTargets) {
		return nil
	}
	v.objects = append(v.objects, seen)
	if change.Dormant {
		return nil
	}
	seen.effects = change.Effects()
	v.lines = append(v.lines, digestLine(o.UID, seen.effects))
	if r.IsContainer() && seen.report == nil && (change.Contents || slices.Contains(seen.effects, action.DeleteEffect)) {
		return v.surveyContents(ctx, seen, change)
	}
	return nil
}

// exclusion says why the selection leaves an object out.
func (w *worker) exclusion(s *action.Subject, c action.Change) target.Exclusion {
	excluded := w.selection.Excludes(*s.Resource, s.Object)
	if excluded.IfWork && (!c.HasWork() || c.Dormant || w.selection.EligibleAt(s.Object).After(w.Clock.Now())) {
		return target.Exclusion{Why: excluded.Why}
	}
	return excluded
}

// surveyContents makes what a container holds part of the plan.
func (v *survey) surveyContents(ctx context.Context, container *observation, change action.Change) error {
	inventory, err := new(action.Contents).Get(ctx, v.executor, &container.Subject)
	if errors.Is(err, kube.ErrNotFound) || errors.Is(err, kube.ErrStale) {
		return nil // Its turn will tell what has become of it.
	}
	if err == nil && change.Contents {
		container.contents, err = v.lookInside(ctx, &container.Subject, inventory)
	}
	for _, content := range container.contents {
		if !Settled(content.outcome()) {
			v.lines = append(v.lines, digestLine(content.Object.UID, content.effects))
		}
	}
	if slices.Contains(container.effects, action.DeleteEffect) {
		for _, content := range action.Lasting(inventory) {
			v.lines = append(v.lines, digestLine(content.Object.UID, nil))
		}
	}
	return err
}

func digestLine(uid types.UID, effects []string) string { return fmt.Sprintf("%q %q", uid, effects) }

// leave records an object that is not worked on.
func (v *survey) leave(seen *observation) {
	if v.unchanged++; v.unchanged > maxUnchanged {
		v.plan.unlisted++
		return
	}
	seen.Object = &kube.Object{Namespace: seen.Object.Namespace, Name: seen.Object.Name, UID: seen.Object.UID}
	v.objects = append(v.objects, seen)
}

func (v *survey) noteAbsent(seen *observation, c action.Change) {
	for _, name := range v.planner.Present(*seen.Resource, seen.Object) {
		if len(v.present) < namesKept {
			v.present[name] = true
		}
	}
	v.kept, seen.report = cmp.Or(v.kept, c.Kept), v.nothingToDo(&seen.Subject, c)
	v.leave(seen)
}

// explainNothing says what was looked for and what was there.
func (v *survey) explainNothing(description string) string {
	parts := []string{"Nothing to remove for " + description}
	if v.seen == 0 {
		parts = append(parts, "no object matches", v.instead)
	}
	if narrowed := v.seen - v.live - v.unchanged; narrowed > 0 {
		parts = append(parts, words.Count(narrowed, "object")+" left out by createdBefore, olderThan, where or a system namespace")
	}
	if v.live > 0 {
		parts = append(parts, words.Count(v.live, "object")+" not terminating, or not for long enough")
	}
	if v.unchanged > 0 {
		parts = append(parts, words.Count(v.unchanged, "object")+" unchanged, see results")
		if traits := v.planner.Traits(); traits.Noun != "" {
			parts = append(parts, fmt.Sprintf("looked for %s and found %s", words.Named(traits.Noun, traits.Sought),
				words.Nearest(traits.Sought[0], slices.Collect(maps.Keys(v.present)))), v.kept)
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
