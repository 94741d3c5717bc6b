package engine

import (
	"context"
	"slices"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// assess decides, without writing, what becomes of an object that has work. Sources and workers both go through it.
// If the finding has no report and is due, the change may be applied.
func (w *worker) assess(ctx context.Context, s *action.Subject, c *action.Change, hold string) (finding, error) {
	outcome, why, err := w.checkGuards(ctx, s, *c)
	if err != nil {
		return finding{}, err
	}
	if outcome != "" {
		return finding{report: w.spare(s, c, outcome, why)}, nil
	}
	f := finding{due: c.Due, writes: len(c.Steps) > 0 || c.Contents}
	if !s.Inside {
		f.due = Later(f.due, w.selection.EligibleAt(s.Object))
	}
	switch {
	case w.spec.DryRun && s.Inside:
		f.due = time.Time{}
	case s.Inside && hold == "" && !s.Object.Terminating() && !s.Unconvertible:
		return waitFor(s, "Kubernetes has not deleted it yet"), nil
	case hold != "":
		return waitFor(s, hold), nil
	case c.Dormant && w.spec.DryRun:
		return finding{report: s.Report(v1alpha1.OutcomeSkipped, "", "it is not terminating, so a real run would wait for that")}, nil
	case c.Dormant:
		return waitFor(s, "it is not terminating; delete it, or set delete and terminatingFor"), nil
	case !f.due.After(w.Clock.Now()):
	case w.spec.DryRun && w.spec.Mode != v1alpha1.ModeContinuous: // A preview does not wait, though that of a standing rule does.
		c.Kept, f.due = join(c.Kept, "it is due at "+f.due.UTC().Format(time.RFC3339)), time.Time{}
	default:
		f.report = s.Defer(f.due)
	}
	return f, nil
}

func waitFor(s *action.Subject, why string) finding {
	report := s.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "%s", why)
	report.Dormant = true
	return finding{report: report}
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}

// outcomeInUse stands for Skipped, for a cause that can end without any change to the object.
const outcomeInUse = v1alpha1.Outcome(v1alpha1.ReasonInUse)

// checkGuards says why the object must not be written to. Contents answer only to the guards, since the target
// judged their container.
func (w *worker) checkGuards(ctx context.Context, s *action.Subject, c action.Change) (v1alpha1.Outcome, string, error) {
	r, o := *s.Resource, s.Object
	if s.Inside {
		why, err := w.Guards.Protects(ctx, r, o, false)
		if why == "" {
			return "", "", err
		}
		return v1alpha1.OutcomeProtected, why, err
	}
	if why := w.selection.Excludes(r, o).Why; why != "" {
		return v1alpha1.OutcomeSkipped, why, nil
	}
	if w.spec.Mode != v1alpha1.ModeContinuous && w.selection.EligibleAt(o).After(w.Clock.Now()) {
		return v1alpha1.OutcomeSkipped, w.selection.Early(o), nil
	}
	if outcome, why, err := w.selection.CheckGuards(ctx, r, o); outcome != "" || err != nil {
		return outcome, why, err
	}
	why, err := w.executor.Skips(ctx, s, c)
	if why == "" {
		return "", "", err
	}
	return outcomeInUse, why, err
}

// spare reports an object that gets no further write. If its end is still to be waited for, the change is cut
// down to that, and there is no report.
func (w *worker) spare(s *action.Subject, c *action.Change, outcome v1alpha1.Outcome, why string) *action.Report {
	named := w.selection.IsNamed(*s.Resource)
	switch noMore := "it gets no further write, as " + why; {
	case s.Object.Terminating() && (s.Deletion != nil || (c.AwaitEnd && s.Begun())):
		*c = action.Change{AwaitEnd: true, Kept: noMore}
		return nil
	case outcome == v1alpha1.OutcomeProtected && named && !s.Inside:
		return s.Report(v1alpha1.OutcomeBlocked, v1alpha1.ReasonProtected, "%s", why)
	case len(s.Removed) > 0:
		return s.Done(w.planner.Traits().Noun).Note(noMore)
	case outcome == outcomeInUse:
		report := s.Report(v1alpha1.OutcomeSkipped, "", "left alone, as %s", why)
		report.Polls = true
		return report
	default:
		return s.Report(outcome, "", "left alone, as %s", why)
	}
}

// nothingToDo reports an object whose change is empty.
func (w *worker) nothingToDo(s *action.Subject, c action.Change) *action.Report {
	traits := w.planner.Traits()
	if s.Begun() {
		return s.Done(traits.Noun).Note(c.Kept)
	}
	report := s.Report(v1alpha1.OutcomeAlreadyAbsent, "", "no %s to remove matches %s; it has %s", traits.Noun,
		words.List(traits.Sought), words.Nearest(traits.Sought[0], w.planner.Present(*s.Resource, s.Object))).Note(c.Kept)
	report.Warnings = c.Warnings
	return report
}

// lookInside returns the contents of a container that have work. Kubernetes' own order is kept: nothing is touched
// in a live container, and while a namespace has Pods only those are.
func (w *worker) lookInside(ctx context.Context, container *action.Subject, look *inventory.Inventory) ([]*observation, error) {
	podsFirst := container.Resource.IsNamespace() && (look.Has(kube.Pods) ||
		slices.ContainsFunc(look.Gaps, func(g inventory.Gap) bool { return g.IsOf(kube.Pods) && g.Class != inventory.Forbidden }))
	var contents []*observation
	for _, content := range look.Items {
		seen := &observation{Subject: action.Subject{
			Resource: content.Resource, Object: content.Object, Inside: true, Unconvertible: content.Unconvertible != nil,
			Stale: w.planner.Detail(*content.Resource).Full,
		}}
		change := w.planner.Plan(&seen.Subject)
		if !change.HasWork() || content.Object.UID == "" {
			continue
		}
		if !container.Object.Terminating() {
			seen.hold = "its container has not been deleted yet"
		} else if podsFirst && !content.Resource.Is(kube.Pods) {
			seen.hold = "the namespace's Pods go first"
		}
		var err error
		if seen.finding, err = w.assess(ctx, &seen.Subject, &change, seen.hold); err != nil {
			return nil, err
		}
		if !Settled(seen.outcome()) { // What a preview shows as protected is not approved.
			seen.effects = change.Effects()
		}
		contents = append(contents, seen)
	}
	return contents, nil
}
