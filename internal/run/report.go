package run

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
	"excise.dev/excise/internal/words"
)

// overview is what a look at all open items gives.
type overview struct {
	// overdue is the first result that has run out of patience, and blocked the first that is blocked.
	overdue, blocked *v1alpha1.Result
	// nextTurn is when an item next gets a turn, and nextChange when time alone next changes the status.
	nextTurn, nextChange time.Time
}

// report brings the status up to date and returns when the next pass is due. A failure is what kept the whole
// pass from working.
func (s *Session) report(failure error) time.Time {
	now := s.now()
	if s.rule != nil {
		s.rule.reported = nil
	}
	view := s.summarize(now)
	var (
		verdict lifecycle.Verdict
		next    = lifecycle.Sooner(view.nextTurn, view.nextChange)
	)
	if failure == nil {
		s.failingSince = time.Time{}
	}
	switch {
	case s.rule == nil && s.items != nil && len(s.items) == 0:
		// This comes first: a run with neither a plan nor an end would be planned again.
		verdict = s.finished()
	case s.spec.Suspend:
		verdict, next = lifecycle.Verdict{State: lifecycle.Suspended, Reason: v1alpha1.ReasonSuspended, Message: "Suspended; unset spec.suspend to go on"}, lifecycle.Never
	case failure != nil:
		verdict, next = s.failed(kube.FailureOf(failure), now)
		next = lifecycle.Sooner(next, view.nextChange)
	case view.overdue != nil:
		verdict = s.troubled(lifecycle.Stalled, view.overdue)
	case view.blocked != nil:
		verdict = s.troubled(lifecycle.Reconciling, view.blocked)
	case s.rule != nil && s.items != nil:
		verdict = s.watching()
	default:
		verdict = s.progressing()
	}
	if verdict.State == lifecycle.Succeeded || verdict.State == lifecycle.Watching || verdict.Reason == v1alpha1.ReasonNothingToRemove {
		for _, warning := range s.status.Warnings {
			verdict.Message += "; " + warning
		}
	}
	lifecycle.Conclude(s.status, verdict, now)
	return next
}

// hold leaves the stored verdict standing, after a pass that learnt nothing. Whatever it waits for asks for the next.
func (s *Session) hold() time.Time {
	stored := s.removal.GetStatus()
	if lifecycle.Ready(s.status).Reason == "" {
		lifecycle.Conclude(s.status, s.progressing(), s.now())
	} else if s.status.ObservedGeneration != stored.ObservedGeneration {
		stored.DeepCopyInto(s.status)
	}
	return lifecycle.Never
}

// summarize writes the summary, the results and the plan, unless the stored ones are all that is known.
func (s *Session) summarize(now time.Time) overview {
	view := overview{nextTurn: lifecycle.Never, nextChange: lifecycle.Never}
	if s.items == nil {
		return view
	}
	summary := s.ledger.Summary
	var (
		shown    = shortlist{}
		contents []v1alpha1.Result
	)
	for _, it := range s.items {
		lifecycle.Count(&summary, it.outcome(), 1)
		shown.offer(it)
		view.nextTurn = lifecycle.Sooner(view.nextTurn, it.next)
		if it.due.After(now) {
			view.nextChange = lifecycle.Sooner(view.nextChange, it.due)
		}
		if it.report == nil {
			continue
		}
		view.judge(&it.report.Result, it.deadline(s.patience, &it.report.Result), now)
		for i := range it.report.Contents {
			content := &it.report.Contents[i]
			lifecycle.Count(&summary, content.Outcome, 1)
			if content.Outcome == v1alpha1.OutcomeBlocked {
				view.judge(content, it.deadline(s.patience, content), now)
			}
		}
		contents = append(contents, it.report.Contents...)
	}
	var results []v1alpha1.Result
	for _, it := range shown.cut() {
		results = append(results, it.result(now))
	}
	slices.SortFunc(contents, func(a, b v1alpha1.Result) int { return compareResults(&a, &b) })
	s.status.Summary, s.status.Results = &summary, lifecycle.Bound(slices.Concat(results, contents, s.ledger.Results()))
	if s.rule == nil {
		s.status.Run.Plan = s.remainingPlan()
	}
	return view
}

func (v *overview) judge(r *v1alpha1.Result, deadline, now time.Time) {
	first := func(have **v1alpha1.Result) {
		if *have == nil || compareResults(r, *have) < 0 {
			*have = r
		}
	}
	if deadline.After(now) {
		v.nextChange = lifecycle.Sooner(v.nextChange, deadline)
	} else {
		first(&v.overdue)
	}
	if r.Outcome == v1alpha1.OutcomeBlocked {
		first(&v.blocked)
	}
}

func compareResults(a, b *v1alpha1.Result) int {
	return cmp.Or(cmp.Compare(lifecycle.ClassOf(a.Outcome), lifecycle.ClassOf(b.Outcome)),
		cmp.Compare(a.Target.Namespace, b.Target.Namespace), cmp.Compare(a.Target.Name, b.Target.Name), cmp.Compare(a.Target.Kind, b.Target.Kind))
}

// shortlist keeps the items that come first in the results, without sorting all of them.
type shortlist struct {
	items []*item
	last  *item
}

func compareItems(a, b *item) int {
	if order := cmp.Compare(lifecycle.ClassOf(a.outcome()), lifecycle.ClassOf(b.outcome())); order != 0 {
		return order
	}
	if (a.report == nil) != (b.report == nil) { // One that has had a turn has more to tell.
		if a.report == nil {
			return 1
		}
		return -1
	}
	return byName(a.Object, b.Object)
}

func (l *shortlist) offer(it *item) {
	if l.last != nil && compareItems(it, l.last) > 0 {
		return
	}
	if l.items = append(l.items, it); len(l.items) == 2*lifecycle.MaxResults {
		l.last = l.cut()[lifecycle.MaxResults-1]
	}
}

func (l *shortlist) cut() []*item {
	slices.SortFunc(l.items, compareItems)
	l.items = l.items[:min(len(l.items), lifecycle.MaxResults)]
	return l.items
}

func (s *Session) failed(c *kube.Failure, now time.Time) (lifecycle.Verdict, time.Time) {
	if s.failingSince.IsZero() {
		s.failingSince = now
	}
	verdict := lifecycle.Verdict{State: lifecycle.Stalled, Reason: c.Reason, Message: c.Message}
	next := lifecycle.Later(lifecycle.Checking.Next(s.origin, s.failingSince, now), now.Add(c.RetryAfter))
	due := s.failingSince
	if s.rule == nil && !lifecycle.HasPlan(s.status) {
		due = time.Time{}
		end := s.patience.ForWaiting(due)
		if !now.Before(end) || c.Reason == v1alpha1.ReasonTooManyTargets || c.Reason == v1alpha1.ReasonInvalidSpec {
			verdict.State = lifecycle.Abandoned
			return verdict, lifecycle.Never
		}
		next = lifecycle.Sooner(next, end)
	}
	if deadline := s.patience.ForFailure(c.Reason, due); now.Before(deadline) {
		verdict.State, next = lifecycle.Reconciling, lifecycle.Sooner(next, deadline)
	}
	return verdict, next
}

func (s *Session) troubled(state lifecycle.State, r *v1alpha1.Result) lifecycle.Verdict {
	verdict := lifecycle.Verdict{State: state, Reason: r.Reason, Message: r.Message}
	if r.Reason == v1alpha1.ReasonProgressing {
		verdict.Reason = v1alpha1.ReasonStillTerminating
	}
	if summary := s.status.Summary; summary.Matched > 1 {
		verdict.Message = counts(summary) + ". " + verdict.Message
	}
	return verdict
}

func counts(summary *v1alpha1.Summary) string {
	return fmt.Sprintf("%d changed, %d unchanged, %d pending, %d blocked", summary.Changed, summary.Unchanged, summary.Pending, summary.Blocked)
}

func (s *Session) progressing() lifecycle.Verdict {
	verdict := lifecycle.Verdict{State: lifecycle.Reconciling, Reason: v1alpha1.ReasonProgressing, Message: "Looking for " + s.status.Target}
	if summary := s.status.Summary; summary != nil && len(s.status.Results) > 0 {
		if verdict.Message = s.status.Results[0].Message; summary.Matched > 1 {
			verdict.Message = counts(summary)
		}
	}
	return verdict
}

func (s *Session) watching() lifecycle.Verdict {
	if s.spec.DryRun {
		return lifecycle.Verdict{State: lifecycle.Watching, Reason: v1alpha1.ReasonDryRun, Message: "Dry run: watching " + s.status.Target}
	}
	return lifecycle.Verdict{State: lifecycle.Watching, Reason: v1alpha1.ReasonWatching, Message: "Watching " + s.status.Target}
}

func (s *Session) finished() lifecycle.Verdict {
	summary := s.status.Summary
	verdict := lifecycle.Verdict{State: lifecycle.Succeeded, Reason: v1alpha1.ReasonCompleted,
		Message: fmt.Sprintf("Changed %d of %s", summary.Changed, words.Count(summary.Matched, "object"))}
	if s.spec.DryRun {
		verdict.Reason = v1alpha1.ReasonDryRun
		verdict.Message = fmt.Sprintf("%d of %s would be changed", summary.Changed, words.Count(summary.Matched, "object"))
	}
	if summary.Matched == 1 && len(s.status.Results) == 1 {
		verdict.Message = s.status.Results[0].Message
	}
	if summary.Changed == 0 {
		verdict.Reason, verdict.Message = v1alpha1.ReasonNothingToRemove, cmp.Or(s.nothing, verdict.Message)
		if s.spec.MustMatch {
			verdict.State, verdict.Message = lifecycle.Abandoned, "mustMatch is set. "+verdict.Message
		}
	} else if s.spec.DryRun {
		verdict.Message = "Dry run: " + verdict.Message
	}
	warned := 0
	for _, result := range s.status.Results {
		warned += len(result.Warnings)
	}
	if warned > 0 {
		verdict.Message += " (see the warnings in results)"
	}
	return verdict
}
