package finalizer

import (
	"context"
	"maps"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// stepContainer works on a Namespace or CustomResourceDefinition, which is never forced while it holds anything:
// its objects would stay behind in etcd.
func (s *stripper) stepContainer(ctx context.Context, env *action.Env, t *action.Task) (action.Report, error) {
	all := kube.AllFinalizers(*t.Resource, t.Object)
	taking, spared := Match(s.sought, all)
	ending := t.Object.Terminating() || (env.DryRun && s.spec.Delete != nil)
	forcing := slices.ContainsFunc(taking, isKeeper)
	// Where someone has forced the keeper off already, any last finalizer does its job.
	last := len(all) > 0 && len(without(all, taking)) == 0

	var (
		inventory diagnose.Inventory
		inside    contentsReport
	)
	looked := ending && (s.spec.IncludeContents || forcing || last)
	if looked {
		inventory = env.Diagnoser.Contents(ctx, *t.Resource, t.Object)
	}
	if ending && s.spec.IncludeContents && len(inventory.Objects) > 0 {
		// Contents are found by the container's name, which may have passed to a new, live one since it was read.
		if now, err := env.Client.Get(ctx, *t.Resource, t.Object.Key(), kube.Detail{}); err != nil {
			return action.Report{}, err
		} else if now.UID != t.Object.UID || !maps.Equal(now.Labels, t.Object.Labels) {
			return action.Report{}, kube.ErrStale
		}
		inside = s.stripContents(ctx, env, t, inventory)
	}

	if err := ctx.Err(); err != nil { // What has been seen is not the whole picture.
		return action.Report{Contents: inside.results}, err
	}

	var held, warnings []string
	switch {
	case forcing && (!ending || occupied(inventory, true)):
		held = slices.DeleteFunc(slices.Clone(taking), func(name string) bool { return !isKeeper(name) })
	case looked && last && occupied(inventory, false):
		held = taking
	case forcing:
		for _, gap := range inventory.Gaps {
			warnings = append(warnings, "APIService "+gap.Aggregated+" is unavailable, so whatever it holds in this namespace was not seen and may be left behind")
		}
	}
	taken := without(taking, held)
	if err := s.stripContainer(ctx, env, t, taken, warnings); err != nil {
		return action.Report{Contents: inside.results}, err
	}
	if !env.DryRun && len(taken) > 0 && t.Object.Terminating() && len(kube.AllFinalizers(*t.Resource, t.Object)) == 0 {
		return action.Report{Contents: inside.results}, kube.ErrStale // See that it is gone.
	}

	var report action.Report
	switch {
	case looked && (s.traits.AwaitsEnd || len(held) > 0):
		report = s.holding(ctx, env, t, inventory, inside, taking, held)
	case len(held) > 0:
		report = t.Report(v1alpha1.OutcomeBlocked, v1alpha1.ReasonContentsRemain,
			"%s goes only once the %s is terminating and empty; delete it first", words.List(held), t.Resource.Kind)
	case !s.traits.AwaitsEnd:
		report = s.stripped(env, t, taken)
	case env.DryRun:
		report = env.Preview(ctx, t, noun, taken)
	default:
		report = env.Terminating(ctx, t)
	}
	report.Contents, report.Due = inside.results, inside.due
	return report.Note(keptRemark(spared)), nil
}

// holding reports a container whose contents have been looked at.
func (s *stripper) holding(ctx context.Context, env *action.Env, t *action.Task,
	inventory diagnose.Inventory, inside contentsReport, taking, held []string,
) action.Report {
	why := heldBecause(inventory)
	inventory.Objects = slices.DeleteFunc(slices.Clone(inventory.Objects), func(c diagnose.Content) bool { return inside.gone[c.Object.UID] })
	report := t.Held(env.Diagnoser.Holding(ctx, inventory, inside.refusals))
	stays := ""
	if len(held) > 0 {
		stays = words.List(held) + " stays until it is seen to be empty"
		report = report.Note(stays)
		report.Reason = why
	}
	blocked := slices.IndexFunc(inside.results, func(r v1alpha1.Result) bool { return r.Outcome == v1alpha1.OutcomeBlocked })
	switch {
	case !s.traits.AwaitsEnd:
		report.Outcome = v1alpha1.OutcomeBlocked
		report = report.Note("set includeContents to take the finalizers off what is inside")
	case env.DryRun && blocked >= 0:
		report.Outcome, report.Reason = v1alpha1.OutcomeBlocked, inside.results[blocked].Reason
	case env.DryRun:
		planned := t.Planned(noun, without(taking, held)).Note(stays)
		planned.Blockers = report.Blockers
		if report = planned; len(report.Blockers) > 0 {
			report = report.Note(diagnose.Describe(report.Blockers))
		}
	default:
		t.Awaited = true
	}
	return report
}

func (s *stripper) stripContainer(ctx context.Context, env *action.Env, t *action.Task, taking, warnings []string) error {
	inSpec := only(taking, kube.SpecFinalizers(*t.Resource, t.Object))
	if err := s.strip(ctx, env, t, only(taking, t.Object.Finalizers)); err != nil || len(inSpec) == 0 {
		return err
	}
	return env.Apply(ctx, t, action.Edit{
		Noun: noun, Taking: inSpec, Warnings: warnings,
		Present: func(o *kube.Object) []string { return kube.SpecFinalizers(kube.Namespaces, o) },
		Send:    func() (*kube.Object, error) { return env.Client.Finalize(ctx, t.Object, inSpec, env.DryRun) },
	})
}

// heldBecause gives ContentsRemain, unless all that is in the way is a list which may work next time.
func heldBecause(inventory diagnose.Inventory) v1alpha1.Reason {
	if len(inventory.Objects) > 0 || len(inventory.Gaps) == 0 ||
		slices.ContainsFunc(inventory.Gaps, func(gap diagnose.Gap) bool { return gap.Cause.Reason != v1alpha1.ReasonAPIUnavailable }) {
		return v1alpha1.ReasonContentsRemain
	}
	return v1alpha1.ReasonAPIUnavailable
}

func isKeeper(finalizer string) bool {
	return finalizer == diagnose.NamespaceFinalizer || finalizer == diagnose.CRDFinalizer
}

// occupied reports whether a container holds, or may hold, anything. An unavailable aggregated API is excused.
// Unless strict, so is what the account may not see: Kubernetes has then vouched for the container's emptiness by
// taking its own finalizer off.
func occupied(inventory diagnose.Inventory, strict bool) bool {
	return len(inventory.Objects) > 0 || slices.ContainsFunc(inventory.Gaps, func(gap diagnose.Gap) bool {
		hidden := gap.Cause.Reason == v1alpha1.ReasonForbidden || gap.Cause.Reason == v1alpha1.ReasonUnknownKind
		return gap.Aggregated == "" && (strict || !hidden)
	})
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func only(names, others []string) []string { return without(names, without(names, others)) }
