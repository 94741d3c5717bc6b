package run

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
	"excise.dev/excise/internal/watch"
)

// rule is what a session keeps in mode Continuous.
type rule struct {
	// namespaces follows the Namespaces for a namespaceSelector, and targets the objects in each namespace.
	namespaces *watch.Subscription
	targets    map[string]*watch.Subscription

	byName   map[types.NamespacedName]*item
	failures whereFailures
	fights   lifecycle.Fights

	// Without news, and before next, the last report still holds.
	news     bool
	next     time.Time
	reported *v1alpha1.RemovalStatus
}

func newRule() *rule {
	return &rule{targets: map[string]*watch.Subscription{}, byName: map[types.NamespacedName]*item{}}
}

func (r *rule) rewind() {
	r.news = true
	for _, subscription := range r.targets {
		subscription.Rewind()
	}
}

// stand is a pass of a standing rule.
func (s *Session) stand(ctx context.Context) time.Time {
	r := s.rule
	if s.items == nil {
		s.items = map[types.UID]*item{}
		if !s.spec.DryRun {
			s.ledger = lifecycle.RestoreLedger(s.status, lifecycle.Changed)
		}
	}
	working, err := s.follow(ctx)
	switch {
	case kube.Failed(err, v1alpha1.ReasonUnknownKind):
		// The kind may come back with another plural or scope.
		s.unfollow()
		s.bound = nil
		return s.report(err)
	case !working && err != nil:
		return s.report(err)
	case !working:
		return s.hold()
	case err == nil && !r.news && r.reported != nil && s.now().Before(r.next):
		r.reported.DeepCopyInto(s.status)
		return r.next
	}

	// Above maxTargets the rule begins nothing, and only sees through what it has begun.
	allowed := func(*item) bool { return true }
	if due := s.countDue(); due > int64(s.spec.MaxTargets) {
		err, allowed = s.tooMany(due), func(it *item) bool { return it.Begun() || it.awaiting }
	}
	s.work(ctx, slices.DeleteFunc(s.ready(), func(it *item) bool { return !allowed(it) }))
	s.status.Warnings = r.failures.warnings()
	next := s.report(err)
	if err == nil {
		r.news, r.next, r.reported = false, next, s.status.DeepCopy()
		return next
	}
	for _, it := range s.items {
		if allowed(it) {
			next = lifecycle.Sooner(next, it.next)
		}
	}
	return next
}

// countDue counts the objects that the rule would begin to change now. Those that are blocked passed this limit
// when they were first tried, and must not hold up the others.
func (s *Session) countDue() (due int64) {
	now := s.now()
	for _, it := range s.items {
		outcome := it.outcome()
		if !it.Begun() && !it.awaiting && !it.due.After(now) && outcome != v1alpha1.OutcomeProtected && outcome != v1alpha1.OutcomeBlocked {
			due++
		}
	}
	return due
}

// follow keeps the subscriptions in step with the spec and takes in what they have seen. The rule can work once
// no watch is still starting, unless all are broken: one namespace that is refused does not stop the others.
func (s *Session) follow(ctx context.Context) (working bool, err error) {
	r, b := s.rule, s.bound
	subscribe := func(namespace string) {
		if r.targets[namespace] == nil {
			r.targets[namespace] = s.Watches.Subscribe(b.account, b.selection.Query(namespace, b.detail), s.hooks.Wake)
		} else if r.namespaces != nil {
			r.targets[namespace].Rewind() // Its labels may have been off for a moment, and objects skipped for that.
		}
	}
	working = true
	if namespace, ok := b.selection.Scope(); ok {
		subscribe(namespace)
	} else {
		if r.namespaces == nil {
			r.namespaces = s.Watches.Subscribe(b.account, kube.Query{Resource: kube.Namespaces}, s.hooks.Wake)
		}
		var changes []watch.Change
		changes, working, err = r.namespaces.Changes()
		for _, change := range changes {
			if change.Object != nil && b.selection.Covers(change.Object) {
				subscribe(change.Key.Name)
			} else {
				s.leave(change.Key.Name)
			}
		}
	}
	anyLive := len(r.targets) == 0
	for _, namespace := range slices.Sorted(maps.Keys(r.targets)) {
		changes, live, failure := r.targets[namespace].Changes()
		working, anyLive, err = working && (live || failure != nil), anyLive || live, cmp.Or(err, failure)
		for _, change := range changes {
			s.track(ctx, change)
		}
	}
	return working && anyLive, err
}

// leave stops following a namespace. The objects that the rule has begun on are seen through by reading them.
func (s *Session) leave(namespace string) {
	r := s.rule
	if r.targets[namespace] == nil {
		return
	}
	r.targets[namespace].Close()
	delete(r.targets, namespace)
	r.news = true
	inside := func(name string) bool { return namespace == "" || name == namespace }
	maps.DeleteFunc(r.failures, func(ref v1alpha1.ObjectReference, _ string) bool { return inside(ref.Namespace) })
	for _, it := range s.items {
		switch {
		case !inside(it.Object.Namespace):
		case it.Begun():
			it.unwatched, it.stale, it.next = true, true, time.Time{}
		default:
			s.drop(it)
		}
	}
}

func (s *Session) unfollow() {
	r := s.rule
	if r == nil {
		return
	}
	for namespace := range r.targets {
		s.leave(namespace)
	}
	if r.namespaces != nil {
		r.namespaces.Close()
		r.namespaces = nil
	}
}

// track takes in the present state of one name.
func (s *Session) track(ctx context.Context, change watch.Change) {
	r, o := s.rule, change.Object
	ref := s.bound.resource.Ref(&kube.Object{Namespace: change.Key.Namespace, Name: change.Key.Name})
	if _, failed := r.failures[ref]; failed {
		delete(r.failures, ref)
		r.news = true
	}
	it := r.byName[change.Key]
	if it != nil && (o == nil || o.UID != it.Object.UID) {
		if it.Begun() {
			s.record(it, it.Gone(v1alpha1.OutcomeNotFound), 0)
		}
		s.drop(it)
		it = nil
	}
	if o == nil || o.UID == "" || (it != nil && kube.Older(o.ResourceVersion, it.Object.ResourceVersion)) {
		return
	}
	known := it != nil
	if !known {
		it = s.newItem(o)
	}
	if err := s.adopt(it, o); err != nil {
		r.failures.add(ref, err)
		r.news = true
	}
	it.unwatched = false
	if !s.reassess(ctx, it) {
		if known {
			s.drop(it)
		}
		return
	}
	s.items[o.UID], r.byName[change.Key], r.news = it, it, true
}

// reassess sets the next turn of an object that has changed, and reports whether the rule has anything to do with it.
func (s *Session) reassess(ctx context.Context, it *item) bool {
	b := s.bound
	blocked := it.outcome() == v1alpha1.OutcomeBlocked && it.report.Reason != v1alpha1.ReasonProtected
	if it.Begun() {
		if !blocked {
			it.next = time.Time{}
		}
		return true
	}
	if it.excluded != "" {
		return false
	}
	a := b.action.Assess(&it.Task)
	if !a.Work || a.Dormant {
		return false
	}
	// A namespace that cannot be read now is checked again before the write.
	if outcome, why, _ := b.selection.Guard(ctx, it.Object); outcome == v1alpha1.OutcomeProtected && !b.named {
		it.report, it.next = new(it.Report(outcome, "", "left alone, as %s", why)), lifecycle.Never
		return true
	}
	it.due, it.awaiting = lifecycle.Later(a.Due, b.selection.RipeAt(it.Object)), a.Awaiting
	// An object that changes all the time must not turn slow retries, or one preview, into a stream of writes.
	if !blocked && it.outcome() != v1alpha1.OutcomePlanned {
		it.report, it.next = nil, it.due
	}
	return true
}

// truce returns a report if what the rule is about to take has come back too often. It asks for a fresh read
// first, since a watch can still show what was taken a moment ago.
func (s *Session) truce(it *item, a action.Assessment, fresh bool) (*action.Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	it.marks = a.Marks
	if !s.rule.fights.Knows(it.Object.Key(), a.Marks) {
		return nil, nil
	}
	if !fresh {
		return nil, kube.ErrStale
	}
	until := s.rule.fights.Seen(it.Object.Key(), a.Marks, s.now())
	if until.IsZero() {
		return nil, nil
	}
	return new(contested(it, a, until)), nil
}

// recordRound notes that the rule has taken something, or tried to and seen it put back in the same request.
func (s *Session) recordRound(it *item) {
	r := it.report
	undone := r.Outcome == v1alpha1.OutcomeBlocked && r.Reason == v1alpha1.ReasonContested && r.Due.IsZero()
	if !s.spec.DryRun && (undone || r.Outcome == v1alpha1.OutcomeRemoved || r.Outcome == v1alpha1.OutcomeDeleted) {
		s.rule.fights.Taken(it.Object.Key(), it.marks, s.now())
	}
}
