package run

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lifecycle"
)

const (
	// listInsteadOfGets is how many objects of one namespace make a list cheaper than reading each.
	listInsteadOfGets = 32
	// lastChance is how late the try that is made when the timeout runs out may be.
	lastChance = 5 * time.Second
)

func (s *Session) once(ctx context.Context) error {
	if !lifecycle.HasPlan(s.status) {
		return s.plan(ctx)
	}
	if s.items == nil {
		if err := s.resume(ctx); err != nil {
			return err
		}
	}
	s.refresh(ctx, s.ready())
	s.work(ctx, s.ready())
	return nil
}

// expiredFailure returns the stored failure of a run that has no plan and whose timeout ran out while no operator
// was running. Such a run must not fire on whatever has appeared since.
func (s *Session) expiredFailure() error {
	ready := lifecycle.Ready(s.status)
	reason := v1alpha1.Reason(ready.Reason)
	if s.rule != nil || lifecycle.HasPlan(s.status) || reason == "" || reason == v1alpha1.ReasonProgressing ||
		s.now().Before(s.patience.ForWaiting(time.Time{}).Add(lastChance)) {
		return nil
	}
	return kube.Failf(reason, "%s", ready.Message)
}

// resume reads back the plan of a run that another process began. Any planned object may have been written to.
func (s *Session) resume(ctx context.Context) error {
	items, ledger := map[types.UID]*item{}, lifecycle.RestoreLedger(s.withoutStandingContents(), lifecycle.Changed, lifecycle.Unchanged)
	for _, part := range s.status.Run.Plan {
		var found map[types.UID]*kube.Object
		if !s.bound.named {
			var err error
			if found, err = s.lookUp(ctx, part.Namespace, part.UIDs); err != nil {
				return err
			}
		}
		for _, uid := range part.UIDs {
			it := s.resumed(part.Namespace, uid)
			switch o := found[uid]; {
			case s.bound.named:
				it.stale, items[uid] = true, it
			case o != nil:
				_ = s.adopt(it, o) // A failure of where is in it.excluded.
				items[uid] = it
			case it.Object.Name != "":
				ledger.Add(it.Gone(v1alpha1.OutcomeNotFound).Result)
			default: // It is gone, and a plan has no names.
				lifecycle.Count(&ledger.Summary, it.Gone(v1alpha1.OutcomeNotFound).Outcome, 1)
			}
		}
	}
	s.items, s.ledger = items, ledger
	return nil
}

// withoutStandingContents returns the stored status less the protected contents, which each turn counts afresh.
func (s *Session) withoutStandingContents() *v1alpha1.RemovalStatus {
	status := s.status.DeepCopy()
	status.Results = slices.DeleteFunc(status.Results, func(r v1alpha1.Result) bool {
		standing := r.Outcome == v1alpha1.OutcomeProtected && r.Target.Kind != s.bound.resource.Kind && status.Summary != nil
		if standing {
			lifecycle.Count(status.Summary, r.Outcome, -1)
		}
		return standing
	})
	return status
}

// resumed returns the item for a planned uid, with whatever the stored results say was done to it.
func (s *Session) resumed(namespace string, uid types.UID) *item {
	o := &kube.Object{Namespace: namespace}
	if named, ok := s.bound.selection.Named(); ok {
		o = named
	}
	o.UID = uid
	it := s.newItem(o)
	it.Unsure, it.Emptied, it.started = !s.spec.DryRun, !s.spec.DryRun, s.patience.Since
	if i := slices.IndexFunc(s.status.Results, func(r v1alpha1.Result) bool { return r.Target.UID == uid }); i >= 0 {
		stored := s.status.Results[i]
		if o.Name == "" {
			o.Name = stored.Target.Name
		}
		if !s.spec.DryRun {
			it.Removed, it.Deletion, it.Warnings = stored.Removed, stored.Deletion, stored.Warnings
		}
		// Where the removal was being refused, it is more likely that someone else did the work.
		if stored.Outcome == v1alpha1.OutcomeBlocked && stored.Reason != v1alpha1.ReasonAPIUnavailable && len(stored.Removed) == 0 {
			it.Emptied = false
		}
		if stored.Outcome != v1alpha1.OutcomeWaiting {
			it.report, it.unchangedSince = &action.Report{Result: stored}, s.now()
		}
	}
	return it
}

// lookUp finds objects by uid. It lists without the selector, to tell an object that is gone from one that has
// lost a label.
func (s *Session) lookUp(ctx context.Context, namespace string, uids []types.UID) (map[types.UID]*kube.Object, error) {
	found := make(map[types.UID]*kube.Object, len(uids))
	for _, uid := range uids {
		found[uid] = nil
	}
	query := s.bound.selection.Query(namespace, s.bound.detail)
	query.Labels = ""
	_, err := s.bound.client.List(ctx, query, func(o *kube.Object) bool {
		if _, wanted := found[o.UID]; wanted {
			found[o.UID] = o
		}
		return true
	})
	return found, err
}

// refresh reads many stale objects with a list for each namespace. Where that fails, each is read in its turn.
func (s *Session) refresh(ctx context.Context, ready []*item) {
	stale := map[string][]types.UID{}
	for _, it := range ready {
		if it.stale {
			stale[it.Object.Namespace] = append(stale[it.Object.Namespace], it.Object.UID)
		}
	}
	for namespace, uids := range stale {
		if len(uids) < listInsteadOfGets {
			continue
		}
		found, err := s.lookUp(ctx, namespace, uids)
		if err != nil {
			continue
		}
		for uid, o := range found {
			if it := s.items[uid]; o != nil {
				_ = s.adopt(it, o) // A failure of where is in it.excluded.
			} else {
				s.record(it, it.Gone(v1alpha1.OutcomeNotFound), 0)
			}
		}
	}
}

// remainingPlan is the plan, less the objects that are settled.
func (s *Session) remainingPlan() []v1alpha1.PlannedObjects {
	uids := map[string][]types.UID{}
	for uid, it := range s.items {
		uids[it.Object.Namespace] = append(uids[it.Object.Namespace], uid)
	}
	var plan []v1alpha1.PlannedObjects
	for _, namespace := range slices.Sorted(maps.Keys(uids)) {
		slices.Sort(uids[namespace])
		plan = append(plan, v1alpha1.PlannedObjects{Namespace: namespace, UIDs: uids[namespace]})
	}
	return plan
}
