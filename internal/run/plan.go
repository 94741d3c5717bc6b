package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
	"excise.dev/excise/internal/words"
)

// namesKept bounds the finalizers or keys remembered to say what was there instead.
const namesKept = 200

// planner sorts the objects that a Once run finds into those it will work on and those it will not.
type planner struct {
	*Session
	env *action.Env

	planned map[types.UID]*item
	// wanted counts on past maxTargets.
	wanted   int64
	settled  lifecycle.Ledger
	outcomes map[v1alpha1.Outcome]int64

	// These explain an empty plan.
	seen, live int
	present    map[string]bool
	kept       string
	failures   whereFailures
}

// plan decides which objects the run will touch. It writes to none.
func (s *Session) plan(ctx context.Context) error {
	p := &planner{Session: s, env: s.newEnv(ctx), planned: map[types.UID]*item{}, present: map[string]bool{},
		outcomes: map[v1alpha1.Outcome]int64{}}
	survey := p.surveyList
	if s.bound.named {
		survey = p.surveyNamed
	}
	nothing, err := survey(ctx)
	if err != nil {
		return err
	}
	s.status.Warnings = p.failures.warnings()
	if p.wanted > int64(s.spec.MaxTargets) {
		s.status.Summary = &p.settled.Summary
		lifecycle.Count(s.status.Summary, v1alpha1.OutcomeBlocked, p.wanted)
		return s.tooMany(p.wanted)
	}
	s.items, s.ledger, s.nothing = p.planned, p.settled, nothing
	for outcome, n := range p.outcomes {
		s.hooks.Count(outcome, n)
	}
	return nil
}

func (s *Session) tooMany(count int64) error {
	return kube.Failf(v1alpha1.ReasonTooManyTargets,
		"%d objects would be changed and maxTargets is %d, so none is; narrow the target, or raise maxTargets", count, s.spec.MaxTargets)
}

func (p *planner) surveyNamed(ctx context.Context) (string, error) {
	b := p.bound
	named, _ := b.selection.Named()
	it := p.newItem(named)
	o, err := b.client.Get(ctx, *b.resource, named.Key(), b.detail)
	var report action.Report
	switch {
	case errors.Is(err, kube.ErrNotFound):
		report = it.Report(v1alpha1.OutcomeNotFound, "", "not found").Note(b.selection.Instead(ctx, b.client, []string{named.Namespace}))
	case err != nil:
		return "", err
	case named.UID != "" && o.UID != named.UID:
		report = it.Report(v1alpha1.OutcomeReplaced, "", "the name now has uid %s, not %s, and was left alone", o.UID, named.UID)
	default:
		return "", p.consider(ctx, o)
	}
	p.pass(report.Result)
	return "", nil
}

func (p *planner) surveyList(ctx context.Context) (string, error) {
	b := p.bound
	namespaces, err := b.selection.Namespaces(ctx, b.client)
	if err != nil {
		return "", err
	}
	for _, namespace := range namespaces {
		var failure error
		if _, err := b.client.List(ctx, b.selection.Query(namespace, b.detail), func(o *kube.Object) bool {
			failure = p.consider(ctx, o)
			return failure == nil
		}); err != nil {
			return "", err
		}
		if failure != nil {
			return "", failure
		}
	}
	if p.wanted > 0 {
		return "", nil
	}
	return p.explainNothing(ctx, namespaces), nil
}

func (p *planner) consider(ctx context.Context, o *kube.Object) error {
	b := p.bound
	if o.UID == "" {
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "%s has no uid, so no write to it can be guarded", b.resource.Ref(o))
	}
	it := p.newItem(o)
	if err := p.adopt(it, o); err != nil {
		p.failures.add(it.Ref(), err)
	}
	p.seen++
	if !b.named && (it.excluded != "" || b.selection.RipeAt(o).After(p.now())) {
		return nil
	}
	a := b.action.Assess(&it.Task)
	if a.Dormant && !b.named {
		p.live++
		return nil
	}
	if !a.Work {
		p.noteAbsent(it, a)
		return nil
	}
	report, err := p.spare(ctx, p.env, it)
	switch {
	case err != nil:
		return err
	case report != nil && lifecycle.Settled(report.Outcome):
		p.pass(report.Result)
	case a.Dormant && p.spec.DryRun:
		p.pass(it.Report(v1alpha1.OutcomeSkipped, "", "it is not terminating, so a real run would wait for that").Result)
	default:
		it.due = a.Due
		if p.wanted++; p.wanted <= int64(p.spec.MaxTargets) {
			p.planned[o.UID] = it
		}
	}
	return nil
}

// pass records an object that is not planned.
func (p *planner) pass(result v1alpha1.Result) {
	p.settled.Add(result)
	p.outcomes[result.Outcome]++
}

func (p *planner) noteAbsent(it *item, a action.Assessment) {
	if p.settled.Full(lifecycle.Unchanged) && len(a.Warnings) == 0 {
		lifecycle.Count(&p.settled.Summary, v1alpha1.OutcomeAlreadyAbsent, 1)
		p.outcomes[v1alpha1.OutcomeAlreadyAbsent]++
	} else {
		p.pass(p.alreadyAbsent(it, a).Result)
	}
	for _, name := range a.Present {
		if len(p.present) < namesKept {
			p.present[name] = true
		}
	}
	if p.kept == "" {
		p.kept = a.Kept
	}
}

// explainNothing says what was looked for and what was there.
func (p *planner) explainNothing(ctx context.Context, namespaces []string) string {
	b := p.bound
	parts := []string{"Nothing to remove for " + p.status.Target}
	matched := int(p.settled.Summary.Matched)
	if p.seen == 0 {
		parts = append(parts, "no object matches", b.selection.Instead(ctx, b.client, namespaces))
	}
	if narrowed := p.seen - p.live - matched; narrowed > 0 {
		parts = append(parts, words.Count(narrowed, "object")+" left out by createdBefore, olderThan, where or a protected namespace")
	}
	if p.live > 0 {
		parts = append(parts, words.Count(p.live, "object")+" not terminating")
	}
	if matched > 0 {
		parts = append(parts, words.Count(matched, "object")+" unchanged, see results")
		if traits := b.traits; traits.Noun != "" {
			parts = append(parts, fmt.Sprintf("looked for %s and found %s", words.Named(traits.Noun, traits.Sought),
				words.Nearest(traits.Sought[0], slices.Collect(maps.Keys(p.present)))), p.kept)
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// whereFailures are the objects on which target.where failed, with the error of each.
type whereFailures map[v1alpha1.ObjectReference]string

func (f *whereFailures) add(ref v1alpha1.ObjectReference, err error) {
	if *f == nil {
		*f = whereFailures{}
	}
	ref.UID = ""
	(*f)[ref] = err.Error()
}

func (f *whereFailures) warnings() []string {
	if len(*f) == 0 {
		return nil
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(*f)), func(a, b v1alpha1.ObjectReference) int {
		return byName(&kube.Object{Namespace: a.Namespace, Name: a.Name}, &kube.Object{Namespace: b.Namespace, Name: b.Name})
	})
	return lifecycle.BoundWarnings([]string{fmt.Sprintf("target.where failed on %s, left alone (%s: %s); has() guards a field that may be absent",
		words.Count(len(*f), "object"), first, (*f)[first])})
}
