package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
	"excise.dev/excise/internal/words"
)

const (
	// A pass gives out turns for half as long as the run has lasted, within these bounds, and then reports.
	shortestPass = 2 * time.Second
	longestPass  = 10 * time.Second
	// maxAttempts bounds how often an object that keeps changing is read and judged in one turn.
	maxAttempts = 8
)

// ready returns the items whose turn it is, those that have had none first.
func (s *Session) ready() []*item {
	var ready []*item
	now := s.now()
	for _, it := range s.items {
		if !it.next.After(now) {
			ready = append(ready, it)
		}
	}
	slices.SortFunc(ready, func(a, b *item) int {
		if order := a.next.Compare(b.next); order != 0 {
			return order
		}
		// Surveys are rationed, so the object that has gone longest without one goes first.
		return cmp.Or(a.Surveyed().Compare(b.Surveyed()), byName(a.Object, b.Object))
	})
	return ready
}

// work gives the items their turns, until the pass is over.
func (s *Session) work(ctx context.Context, ready []*item) {
	env := s.newEnv(ctx)
	until := s.now().Add(min(max(s.now().Sub(s.origin)/2, shortestPass), longestPass))
	var (
		taken   atomic.Int64
		workers sync.WaitGroup
	)
	for range min(s.Concurrency, len(ready)) {
		workers.Go(func() {
			for ctx.Err() == nil && s.now().Before(until) {
				i := int(taken.Add(1)) - 1
				if i >= len(ready) {
					return
				}
				s.turn(ctx, env, ready[i])
			}
		})
	}
	workers.Wait()
}

// turn takes one object as far as it will go now.
func (s *Session) turn(ctx context.Context, env *action.Env, it *item) {
	var contents []v1alpha1.Result
	for range maxAttempts {
		report, err := s.attempt(ctx, env, it)
		it.stale = true
		contents = s.settleContents(it, report.Contents)
		var wait time.Duration
		switch {
		case errors.Is(err, kube.ErrStale) || errors.Is(err, kube.ErrNotFound):
			continue
		case err != nil && ctx.Err() != nil:
			return
		case err != nil:
			report, wait = env.Blocked(ctx, &it.Task, err), kube.FailureOf(err).RetryAfter
		}
		report.Contents = contents
		s.record(it, report, wait)
		return
	}
	report := it.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonContested,
		"it changes between each read and write; its writers are %s", words.List(kube.Managers(it.Object.Writers)))
	report.Contents = contents
	s.record(it, report, 0)
}

// attempt judges an object and, if a write is in order, has the action take its next step.
func (s *Session) attempt(ctx context.Context, env *action.Env, it *item) (action.Report, error) {
	b, fresh := s.bound, it.stale
	if it.stale {
		o, err := b.client.Get(ctx, *b.resource, it.Object.Key(), b.detail)
		switch {
		case errors.Is(err, kube.ErrNotFound):
			return it.Gone(v1alpha1.OutcomeNotFound), nil
		case kube.Failed(err, v1alpha1.ReasonUnknownKind) && it.Object.Terminating() && env.Diagnoser.Unserved(ctx, *b.resource):
			it.Warnings = append(it.Warnings, "it was last seen terminating, and its kind has gone since; if the CRD was forced, it returns with the CRD")
			return it.Gone(v1alpha1.OutcomeNotFound), nil
		case err != nil:
			return action.Report{}, err
		case o.UID != it.Object.UID:
			return it.Gone(v1alpha1.OutcomeReplaced), nil
		}
		_ = s.adopt(it, o) // A failure of where is in it.excluded.
	}
	a := b.action.Assess(&it.Task)
	it.Confirm(a.Present)
	if !a.Work {
		if it.Begun() {
			return it.Done(b.traits.Noun).Note(a.Kept), nil
		}
		return s.alreadyAbsent(it, a), nil
	}
	if report, err := s.spare(ctx, env, it); report != nil || err != nil {
		return deref(report), err
	}

	now := s.now()
	it.due = lifecycle.Later(a.Due, b.selection.RipeAt(it.Object))
	if a.Dormant {
		it.started = time.Time{}
		return it.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing,
			"it is not terminating; delete it, or set delete and terminatingFor"), nil
	}
	if it.started.IsZero() {
		it.started = now
	}
	// A preview does not wait, though that of a standing rule does.
	if it.due.After(now) && (!env.DryRun || s.rule != nil) {
		return notYetDue(it), nil
	}
	if s.rule != nil && !it.Begun() {
		if report, err := s.truce(it, a, fresh); report != nil || err != nil {
			return deref(report), err
		}
	}
	report, err := b.action.Step(ctx, env, &it.Task)
	if env.DryRun {
		it.Deletion = nil // It was only tried, so nothing has been begun.
	}
	if refusal, ok := errors.AsType[*kube.Failure](err); ok && refusal.Reason != v1alpha1.ReasonAPIUnavailable && !refusal.Unsure {
		it.Unsure = false // The work is still to do and is refused, so no earlier write did it.
	}
	if err == nil && it.due.After(now) {
		report = report.Note("it is due at " + it.due.UTC().Format(time.RFC3339))
	}
	return report, err
}

func deref(report *action.Report) action.Report {
	if report == nil {
		return action.Report{}
	}
	return *report
}

func (s *Session) alreadyAbsent(it *item, a action.Assessment) action.Report {
	traits := s.bound.traits
	report := it.Report(v1alpha1.OutcomeAlreadyAbsent, "", "no %s to remove matches %s; it has %s",
		traits.Noun, words.List(traits.Sought), words.Nearest(traits.Sought[0], a.Present)).Note(a.Kept)
	report.Warnings = a.Warnings
	return report
}

// spare returns a report if the object, which has work, must not be written to.
func (s *Session) spare(ctx context.Context, env *action.Env, it *item) (*action.Report, error) {
	b := s.bound
	outcome, why := v1alpha1.OutcomeSkipped, it.excluded
	if ripe := b.selection.RipeAt(it.Object); why == "" && s.rule == nil && ripe.After(s.now()) {
		why = "it is younger than target.olderThan"
	}
	if why == "" {
		var err error
		if outcome, why, err = b.selection.Guard(ctx, it.Object); outcome == "" || err != nil {
			return nil, err
		}
	}
	switch {
	case it.Object.Terminating() && !env.DryRun && (it.Deletion != nil || (b.traits.AwaitsEnd && (it.Begun() || len(it.counted) > 0))):
		// The work has begun, so all that is left is to see what comes of it.
		return new(env.Terminating(ctx, &it.Task).Note("it gets no further write, as " + why)), nil
	case outcome == v1alpha1.OutcomeProtected && b.named:
		return new(it.Report(v1alpha1.OutcomeBlocked, v1alpha1.ReasonProtected, "%s", why)), nil
	case len(it.Removed) > 0:
		return new(it.Done(b.traits.Noun).Note("it gets no further write, as " + why)), nil
	default:
		return new(it.Report(outcome, "", "left alone, as %s", why)), nil
	}
}

// settleContents moves the contents that have been changed into the ledger, and returns those that still stand.
func (s *Session) settleContents(it *item, contents []v1alpha1.Result) []v1alpha1.Result {
	if len(contents) == 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if it.counted == nil {
		it.counted = map[types.UID]bool{}
		for _, r := range s.ledger.Results() { // After a restart, a dry run finds again what it has counted.
			if r.Outcome == v1alpha1.OutcomePlanned {
				it.counted[r.Target.UID] = true
			}
		}
	}
	return slices.DeleteFunc(contents, func(r v1alpha1.Result) bool {
		if !lifecycle.Settled(r.Outcome) {
			return false
		}
		if r.Outcome == v1alpha1.OutcomeProtected {
			return false // It is worked on if its label goes.
		}
		if lifecycle.ClassOf(r.Outcome) == lifecycle.Changed && !it.counted[r.Target.UID] {
			it.counted[r.Target.UID] = true
			it.unchangedSince = s.now()
			s.enter(r)
		}
		return true
	})
}

func (s *Session) enter(result v1alpha1.Result) {
	s.ledger.Add(result)
	s.hooks.Count(result.Outcome, 1)
}

// record takes in how an object stands after its turn.
func (s *Session) record(it *item, report action.Report, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if it.report == nil || it.report.Outcome != report.Outcome || it.report.Reason != report.Reason {
		it.unchangedSince = now
		if report.Outcome == v1alpha1.OutcomeBlocked {
			s.hooks.Count(report.Outcome, 1)
		}
	}
	it.report = &report
	if report.Outcome != v1alpha1.OutcomeBlocked {
		it.contentsDue = lifecycle.Later(it.contentsDue, report.Due)
	}
	if s.rule != nil {
		s.recordRound(it)
	}
	if lifecycle.Settled(report.Outcome) {
		s.settle(it)
		return
	}
	it.next = lifecycle.Later(s.nextTurn(it, now), now.Add(wait))
}

func (s *Session) settle(it *item) {
	outcome := it.report.Outcome
	if s.rule != nil && (outcome == v1alpha1.OutcomeProtected || outcome == v1alpha1.OutcomePlanned) {
		it.next = lifecycle.Never // It stands for as long as the object matches.
		return
	}
	if s.rule == nil {
		for _, content := range it.report.Contents {
			if lifecycle.Settled(content.Outcome) {
				s.enter(content)
			}
		}
	}
	if s.rule == nil || lifecycle.ClassOf(outcome) == lifecycle.Changed {
		s.enter(it.report.Result)
	}
	s.drop(it)
}

func (s *Session) drop(it *item) {
	delete(s.items, it.Object.UID)
	if s.rule != nil {
		s.rule.news = true
		if s.rule.byName[it.Object.Key()] == it {
			delete(s.rule.byName, it.Object.Key())
		}
	}
}

func (s *Session) nextTurn(it *item, now time.Time) time.Time {
	r := it.report
	watched := s.rule != nil && !it.unwatched
	pace := lifecycle.Polling
	switch {
	case r.Outcome == v1alpha1.OutcomeBlocked && r.Due.After(now) && r.Reason == v1alpha1.ReasonContested:
		return r.Due
	case r.Outcome == v1alpha1.OutcomeBlocked || r.Reason == v1alpha1.ReasonContested ||
		slices.ContainsFunc(r.Contents, func(c v1alpha1.Result) bool { return c.Outcome == v1alpha1.OutcomeBlocked }):
		pace = lifecycle.Retrying
	case watched && it.due.After(now):
		return it.due
	case watched && !r.Polls:
		// One more turn when patience runs out gives the stall a current diagnosis.
		if deadline := it.deadline(s.patience, &r.Result); deadline.After(now) {
			return deadline
		}
		pace = lifecycle.Checking
	case now.Sub(it.unchangedSince) > time.Minute:
		pace = lifecycle.Checking
	}
	next := pace.Next(s.origin, it.unchangedSince, now)
	for _, due := range []time.Time{it.due, r.Due} {
		if due.After(now) {
			next = lifecycle.Sooner(next, due)
		}
	}
	return next
}
