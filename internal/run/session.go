// Package run carries out removals of every kind: account, targets, plan, a step for each object, and the status.
//
// A Session lives as long as one run and works in passes of a few seconds, after each of which the caller stores
// the status. All that a session must not lose is in that status, so another process can take the run up.
package run

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/identity"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
	"excise.dev/excise/internal/target"
	"excise.dev/excise/internal/watch"
)

// Engine is what all sessions share.
type Engine struct {
	Connector   *kube.Connector
	Identity    *identity.Resolver
	Guards      *target.Guards
	Watches     *watch.Hub
	Clock       clock.PassiveClock
	Concurrency int
}

// Hooks connect a session to its kind and its reconciler.
type Hooks struct {
	Kind      string
	NewAction action.Factory
	// Wake asks for a pass. It must not block.
	Wake func()
	// Count is told of objects that settle or become blocked.
	Count func(outcome v1alpha1.Outcome, n int64)
}

// Session is one run of one removal. Only Recheck may be called while a pass is going.
type Session struct {
	*Engine
	hooks   Hooks
	run     v1alpha1.Run
	origin  time.Time
	recheck atomic.Bool

	// These are set for each pass.
	removal  v1alpha1.Removal
	spec     *v1alpha1.CommonSpec
	status   *v1alpha1.RemovalStatus
	patience lifecycle.Patience

	bound *binding
	// failingSince is when the trouble began that keeps the whole run from working.
	failingSince time.Time

	// mu guards what the workers of a pass share: items, ledger and rule.
	mu sync.Mutex
	// items are the objects that are not settled. It is nil until the plan is made or read back.
	items  map[types.UID]*item
	ledger lifecycle.Ledger
	// nothing explains a plan that is empty.
	nothing string
	// rule is set in mode Continuous.
	rule *rule
}

// binding is what follows from a removal's account and the kind of its target.
type binding struct {
	account   kube.Account
	client    *kube.Client
	resource  *kube.Resource
	action    action.Action
	traits    action.Traits
	selection *target.Selection
	detail    kube.Detail
	named     bool
}

// NewSession starts or takes up the run that the status describes.
func (e *Engine) NewSession(status *v1alpha1.RemovalStatus, hooks Hooks) *Session {
	return &Session{
		Engine: e, hooks: hooks, origin: e.Clock.Now(),
		run: v1alpha1.Run{RemovalUID: status.Run.RemovalUID, Fingerprint: status.Run.Fingerprint},
	}
}

// Serves reports whether the status is of this session's run.
func (s *Session) Serves(status *v1alpha1.RemovalStatus) bool {
	return status.Run.RemovalUID == s.run.RemovalUID && status.Run.Fingerprint == s.run.Fingerprint
}

// Recheck has the next pass apply the guards to every object again.
func (s *Session) Recheck() { s.recheck.Store(true) }

// Close stops the session's watches.
func (s *Session) Close() { s.unfollow() }

// Pass does the work that is due, until ctx ends or it is time to report, and brings the status up to date. It
// returns when the next pass is due. A pass that makes a plan only records it: the status must be stored before
// the next, and the session dropped if that fails.
func (s *Session) Pass(ctx context.Context, removal v1alpha1.Removal, status *v1alpha1.RemovalStatus) time.Time {
	edited := s.removal != nil && s.removal.GetGeneration() != removal.GetGeneration()
	s.removal, s.spec, s.status = removal, removal.GetCommonSpec(), status
	timeout, err := s.spec.Timeout.Parse()
	if err != nil {
		return s.report(kube.Failf(v1alpha1.ReasonInvalidSpec, "timeout: %v", err))
	}
	s.patience = lifecycle.Patience{Since: status.Run.Since.Time, Timeout: timeout}
	if status.Target == "" {
		status.Target = s.describe()
	}
	if s.spec.Mode == v1alpha1.ModeContinuous && s.rule == nil {
		s.rule = newRule()
	}
	if s.recheck.Swap(false) || edited {
		s.reconsider(edited)
	}
	if s.spec.Suspend {
		s.unfollow()
		return s.report(nil)
	}
	if expired := s.expiredFailure(); expired != nil {
		return s.report(expired)
	}

	if err = s.bind(ctx); err != nil {
		s.unfollow()
	} else if s.rule != nil {
		return s.stand(ctx)
	} else {
		err = s.once(ctx)
	}
	if err != nil && ctx.Err() != nil {
		return s.hold()
	}
	return s.report(err)
}

func (s *Session) now() time.Time { return s.Clock.Now() }

func (s *Session) describe() string {
	if s.bound == nil {
		return lifecycle.BoundTarget(target.Summarize(s.removal, nil))
	}
	return lifecycle.BoundTarget(target.Summarize(s.removal, s.bound.resource))
}

// reconsider has blocked objects tried at once: all after an edit, else the protected ones.
func (s *Session) reconsider(all bool) {
	for _, it := range s.items {
		if it.outcome() == v1alpha1.OutcomeBlocked && (all || it.report.Reason == v1alpha1.ReasonProtected) {
			it.next = time.Time{}
		}
	}
	if s.rule != nil {
		s.rule.rewind()
	}
}

func (s *Session) bind(ctx context.Context) error {
	account, err := s.Identity.Resolve(ctx, s.removal)
	if err != nil || (s.bound != nil && s.bound.account == account) {
		return err
	}
	s.unfollow()
	b := &binding{account: account, client: s.Connector.As(account,
		fmt.Sprintf("%s %s/%s %s", s.hooks.Kind, s.removal.GetNamespace(), s.removal.GetName(), s.removal.GetUID()))}
	t := s.removal.GetTarget()
	r, err := b.client.Resolve(ctx, t.APIVersion, t.Kind)
	if err != nil {
		return err
	}
	s.status.Target = lifecycle.BoundTarget(target.Summarize(s.removal, &r))
	if b.action, err = s.hooks.NewAction(s.removal, r); err != nil {
		return err
	}
	b.resource, b.traits = &r, b.action.Traits()
	if b.selection, err = target.Compile(s.removal, r, account, s.Guards, b.traits.Deletes); err != nil {
		return err
	}
	b.detail = b.traits.Detail.With(b.selection.Detail())
	_, b.named = b.selection.Named()
	for _, it := range s.items {
		it.Resource, it.stale = b.resource, true
	}
	s.bound = b
	return nil
}

func (s *Session) newEnv(ctx context.Context) *action.Env {
	return &action.Env{
		Client: s.bound.client, Diagnoser: diagnose.New(s.bound.client, s.now).WithGuards(s.Guards), Guards: s.Guards,
		Log: logr.FromContextOrDiscard(ctx), Now: s.now, DryRun: s.spec.DryRun, Concurrency: s.Concurrency,
	}
}
