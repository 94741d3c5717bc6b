// Package finalizer is what a FinalizerRemoval does to one object.
package finalizer

import (
	"context"
	"slices"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
)

const noun = "finalizer"

type stripper struct {
	spec   v1alpha1.FinalizerRemovalSpec
	sought pattern.Set
	traits action.Traits
	// grace is terminatingFor, or nil where it is unset.
	grace *time.Duration
}

// New returns the action of a FinalizerRemoval.
func New(removal *v1alpha1.FinalizerRemoval, r kube.Resource) (action.Action, error) {
	spec := removal.Spec
	if spec.IncludeContents && !r.IsContainer() {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "includeContents is only for a Namespace or a CustomResourceDefinition, not a %s", r.Kind)
	}
	s := &stripper{spec: spec, sought: spec.Finalizers, traits: action.Traits{
		Detail: detailFor(r), Deletes: spec.Delete != nil, AwaitsEnd: spec.Delete != nil || spec.IncludeContents,
		Noun: noun, Sought: spec.Finalizers,
	}}
	if spec.TerminatingFor != "" {
		grace, err := spec.TerminatingFor.Parse()
		if err != nil {
			return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "terminatingFor: %v", err)
		}
		s.grace = &grace
	}
	return s, nil
}

// detailFor asks for the body of a Namespace, whose spec has finalizers too, and of the kinds that can leak
// something outside the cluster.
func detailFor(r kube.Resource) kube.Detail {
	whole := r.Is(kube.Namespaces) || r.Is(kube.Services) || r.Is(kube.Volumes)
	return kube.Detail{Full: whole, Body: whole}
}

func (s *stripper) Traits() action.Traits { return s.traits }

func (s *stripper) Assess(t *action.Task) action.Assessment {
	o := t.Object
	a := action.Assessment{Present: kube.AllFinalizers(*t.Resource, o)}
	var spared []string
	a.Taking, spared = Match(s.sought, a.Present)
	a.Kept = keptRemark(spared)
	a.Work = len(a.Taking) > 0 || s.traits.AwaitsEnd

	switch {
	case s.spec.Delete != nil && action.NeedsDelete(t, *s.spec.Delete):
		a.Marks = []string{action.NameMark}
	case !o.Terminating():
		a.Dormant = s.grace != nil || s.spec.IncludeContents
	default:
		a.Due, a.Awaiting = s.dueAt(o), len(a.Taking) == 0 && !s.spec.IncludeContents
		// The same finalizer on a later object of this name is new work, not a return.
		for _, name := range a.Taking {
			a.Marks = append(a.Marks, name+" "+string(o.UID))
		}
	}
	return a
}

func (s *stripper) dueAt(terminating *kube.Object) time.Time {
	if s.grace == nil {
		return time.Time{}
	}
	return terminating.Deleted.Add(*s.grace)
}

func (s *stripper) Step(ctx context.Context, env *action.Env, t *action.Task) (action.Report, error) {
	if how := s.spec.Delete; how != nil && action.NeedsDelete(t, *how) {
		if report, err := env.Delete(ctx, t, *how); err != nil {
			return action.Report{}, err
		} else if report != nil {
			return *report, nil
		}
	}
	if t.Resource.IsContainer() {
		return s.stepContainer(ctx, env, t)
	}
	taking, spared := Match(s.sought, t.Object.Finalizers)
	if err := s.strip(ctx, env, t, taking); err != nil {
		return action.Report{}, err
	}
	var report action.Report
	switch {
	case !s.traits.AwaitsEnd || s.released(env, t):
		report = s.stripped(env, t, taking)
	case env.DryRun:
		report = env.Preview(ctx, t, noun, taking)
	default:
		report = env.Terminating(ctx, t)
	}
	return report.Note(keptRemark(spared)), nil
}

// released reports whether the write that has just landed took the object's last hold.
func (*stripper) released(env *action.Env, t *action.Task) bool {
	return !env.DryRun && len(t.Removed) > 0 && kube.Released(*t.Resource, t.Object)
}

// stripped reports an object whose matching finalizers have just been taken off.
func (s *stripper) stripped(env *action.Env, t *action.Task, taking []string) action.Report {
	switch {
	case env.DryRun:
		return t.Planned(noun, taking)
	case s.released(env, t):
		return t.Gone(v1alpha1.OutcomeNotFound)
	default:
		return t.Done(noun)
	}
}

// strip takes finalizers off metadata.finalizers in one guarded patch.
func (s *stripper) strip(ctx context.Context, env *action.Env, t *action.Task, taking []string) error {
	if len(taking) == 0 {
		return nil
	}
	r, o := *t.Resource, t.Object
	warnings, err := env.Diagnoser.CheckStorageUnused(ctx, r, o, taking, s.spec.IfInUse)
	if err != nil {
		return err
	}
	// Where the decision rested on more than the labels, the whole object is held.
	guard := kube.GuardLabels
	if s.spec.Target.Where != "" || r.IsContainer() || r.Is(kube.Volumes) {
		guard = kube.GuardVersion
	}
	err = env.Apply(ctx, t, action.Edit{
		Noun: noun, Taking: taking, Warnings: slices.Concat(warnings, leaks(r, o), returns(o, taking)),
		Present: func(o *kube.Object) []string { return o.Finalizers },
		Send: func() (*kube.Object, error) {
			return env.Client.Patch(ctx, r, o, guard(o).RemoveFinalizers(o, taking), detailFor(r), env.DryRun)
		},
	})
	if err != nil || env.DryRun || r.IsContainer() {
		return err
	}
	if arrived, _ := Match(s.sought, t.Object.Finalizers); len(arrived) > 0 {
		return kube.ErrStale
	}
	return nil
}
