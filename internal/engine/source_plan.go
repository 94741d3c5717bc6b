package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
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
	// size is the memory that all this takes.
	size int64
	// namespaces are those of a namespaceSelector, once they have been listed.
	namespaces []string

	// These explain an empty plan.
	seen, narrowed, live, bare int
	present                    map[string]bool
	kept, instead              string
}

// makePlan is the source of a Once run. It decides which objects the run will touch, and writes to none.
func makePlan(ctx context.Context, s *session, send func(update)) (err error) {
	defer func() {
		if err != nil {
			s.holding.Set(0)
		}
	}()
	v := &survey{worker: s.newWorker(), plan: &plan{approval: s.Approved, sealed: s.Approved != nil || s.spec.ExpectPlan != ""},
		found: map[types.UID]bool{}, omitted: target.Omissions{}, present: map[string]bool{}}
	defer v.executor.Reader.Close()
	kinds, err := v.targetKinds(ctx)
	if err != nil {
		return err
	}
	description := target.Summarize(s.Removal, kinds.Resources)
	send(update{target: description})
	unlisted := target.Unlisted{}
	for _, r := range kinds.Resources {
		if err := v.surveyKind(ctx, r, unlisted); err != nil {
			return err
		}
	}
	if err := v.owners.Trouble(); err != nil {
		return err
	}
	slices.SortFunc(v.objects, func(a, b *observation) int {
		return compareTargets(a.Resource.Kind, b.Resource.Kind, a.Object, b.Object)
	})
	if v.plan.targets == 0 && (len(kinds.Resources) != 1 || len(s.selection.Named(*kinds.Resources[0])) != 1) {
		v.plan.nothing = v.explainNothing(description, len(kinds.Resources))
	}
	if s.spec.Mode != v1alpha1.ModeContinuous {
		v.plan.digest = digestOf(v.lines)
	}
	v.expect()
	warnings := slices.Concat(kinds.Warnings, unlisted.Warnings(), v.omitted.Warnings())
	send(update{session: s, target: description, warnings: warnings, objects: v.objects, plan: v.plan})
	return nil
}

func compareTargets(kindA, kindB string, a, b *kube.Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(kindA, kindB))
}

func (v *survey) consider(ctx context.Context, r *kube.Resource, o *kube.Object, named bool) (err error) {
	v.seen++
	seen := &observation{Subject: action.Subject{Resource: r, Object: o}}
	change, excluded := v.judge(ctx, &seen.Subject)
	v.omitted.Set(seen.Ref(), excluded)
	onePass := v.spec.Mode == v1alpha1.ModeContinuous
	switch {
	case (!named || onePass) && (excluded.Why != "" || v.selection.EligibleAt(o).After(v.Clock.Now())):
		v.narrowed++
		return nil
	case (change.Dormant && (!named || onePass)) || (onePass && change.Due.After(v.Clock.Now())):
		v.live++
		return nil
	case !change.HasWork():
		v.noteAbsent(seen, change)
		return nil
	case excluded.Why != "":
		seen.report = seen.Report(v1alpha1.OutcomeSkipped, "", "left alone, as %s", excluded.Why)
		v.leave(seen)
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
	v.keep(seen)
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

// judge is a source's look at an object: its change, and why the selection leaves it out.
func (w *worker) judge(ctx context.Context, s *action.Subject) (action.Change, target.Exclusion) {
	excluded := w.selection.Excludes(*s.Resource, s.Object)
	if excluded.Why != "" && !excluded.IfWork {
		return w.planner.Plan(s), excluded // Its owners are not worth looking up.
	}
	c := w.planFor(ctx, s)
	if excluded.Why == "" {
		excluded = w.selection.Spares(ctx, w.owners, *s.Resource, s.Object)
	}
	if s.Owners != nil && len(s.Owners.Doubts) > 0 && excluded.Why == "" && !c.HasWork() {
		return c, target.OwnerInDoubt(s.Owners.Doubts[0])
	}
	if excluded.IfWork && (!c.HasWork() || c.Dormant || w.selection.EligibleAt(s.Object).After(w.Clock.Now())) {
		return c, target.Exclusion{Why: excluded.Why}
	}
	return c, excluded
}

// surveyContents makes what a container holds part of the plan.
func (v *survey) surveyContents(ctx context.Context, container *observation, change action.Change) error {
	inventory, err := new(action.Contents).Get(ctx, v.executor, &container.Subject)
	if errors.Is(err, kube.ErrNotFound) || errors.Is(err, kube.ErrStale) {
		return nil // Its turn will tell what has become of it.
	}
	if err != nil {
		return err
	}
	if change.Contents {
		container.contents, err = v.lookInside(ctx, &container.Subject, inventory)
	}
	for _, content := range container.contents {
		if v.size += objectBytes + content.Object.Size(); !Settled(content.outcome()) {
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

// digestOf hashes the distinct lines in order, with a line break between them. People keep the result in expectPlan.
func digestOf(lines []string) string {
	slices.Sort(lines)
	hash, separator := sha256.New(), ""
	for _, line := range slices.Compact(lines) {
		_, _ = io.WriteString(hash, separator+line)
		separator = "\n"
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// leave records an object that is not worked on.
func (v *survey) leave(seen *observation) {
	if v.unchanged++; v.unchanged > maxUnchanged {
		v.plan.unlisted++
		return
	}
	seen.Object = &kube.Object{Namespace: seen.Object.Namespace, Name: seen.Object.Name, UID: seen.Object.UID}
	v.keep(seen)
}

func (v *survey) keep(seen *observation) {
	v.objects, v.size = append(v.objects, seen), v.size+objectBytes+seen.Object.Size()
}

func (v *survey) noteAbsent(seen *observation, c action.Change) {
	for _, name := range v.planner.Present(*seen.Resource, seen.Object) {
		if len(v.present) < namesKept {
			v.present[name] = true
		}
	}
	// A pattern can sweep a whole cluster, whose every object would then have a result.
	if v.kinds.ByPattern(*seen.Resource) && c.Kept == "" && len(c.Warnings) == 0 {
		v.bare++
		return
	}
	v.kept, seen.report = cmp.Or(v.kept, c.Kept), v.nothingToDo(&seen.Subject, c)
	v.leave(seen)
}

// explainNothing says what was looked for and what was there.
func (v *survey) explainNothing(description string, kinds int) string {
	parts := []string{"Nothing to remove for " + description}
	if kinds == 0 {
		parts = append(parts, "no kind matches; a pattern is over resource.group, such as *.example.com")
	} else if v.seen == 0 {
		parts = append(parts, "no object matches", v.instead)
	}
	if v.narrowed > 0 {
		parts = append(parts, words.Count(v.narrowed, "object")+" left out by "+v.selection.Narrowers())
	}
	if v.live > 0 {
		parts = append(parts, words.Count(v.live, "object")+" not terminating, or not for long enough")
	}
	if v.unchanged > 0 {
		parts = append(parts, words.Count(v.unchanged, "object")+" unchanged, see results")
	}
	if traits := v.planner.Traits(); v.unchanged+v.bare > 0 && traits.Noun != "" {
		parts = append(parts, fmt.Sprintf("looked for %s and found %s", words.Named(traits.Noun, traits.Sought),
			words.Nearest(traits.Sought[0], slices.Collect(maps.Keys(v.present)))), v.kept)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
