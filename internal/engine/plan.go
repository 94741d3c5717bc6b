package engine

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
)

// PageSize is how many results a page has.
const PageSize = 500

// plan is every object of a Once run, in the order in which they are recorded. A nil plan admits and keeps nothing.
type plan struct {
	entries []*object
	known   map[types.UID]bool
	// targets counts the objects that count toward maxTargets, and openTargets those of them that are not done.
	targets, openTargets int
	// unlisted counts unchanged objects that have no entry.
	unlisted int64
	digest   string
	// nothing explains a plan that is empty.
	nothing string
	// A sealed plan takes in no more contents, and holds each object to the effects that it had, or that approval gives.
	sealed, complete bool
	approval         map[types.UID][]string

	// changedIn has, for each page, the first snapshot that shows its latest change.
	changedIn []int64
	// released is the latest snapshot known to be stored, and waiting the index of the first entry that it lacks.
	released int64
	waiting  int
}

func (p *plan) admits(uid types.UID) bool {
	if p == nil {
		return true
	}
	_, approved := p.approval[uid]
	return !p.known[uid] && (!p.sealed || !p.complete) && (p.approval == nil || approved)
}

func (p *plan) add(o *object, effects []string, serial int64) {
	if p == nil {
		return
	}
	if p.known == nil {
		p.known = map[types.UID]bool{}
	}
	p.entries, p.known[o.Object.UID] = append(p.entries, o), true
	o.entry, o.recordedIn = len(p.entries), serial
	if len(p.entries) > len(p.changedIn)*PageSize {
		p.changedIn = append(p.changedIn, 0)
	}
	p.changedIn[len(p.changedIn)-1] = serial
	if p.approval != nil {
		effects = p.approval[o.Object.UID]
	}
	if p.sealed {
		o.approved = append([]string{}, effects...)
	}
	if !o.Inside {
		p.openTargets++
	}
}

func (p *plan) changed(o *object, before finding, serial int64) {
	if p != nil && before.report != o.report && (before.report == nil || o.report == nil || !reflect.DeepEqual(before.report.Result, o.report.Result)) {
		p.changedIn[(o.entry-1)/PageSize] = serial
	}
}

// leave notes that a target is done, and reports whether it was the last.
func (p *plan) leave() bool {
	p.openTargets--
	return p.openTargets == 0 && p.complete
}

// stored returns the objects that a commit has set free.
func (p *plan) stored(committed int64) []*object {
	if p == nil || committed <= p.released {
		return nil
	}
	from := p.waiting
	for p.released = committed; p.waiting < len(p.entries) && p.entries[p.waiting].recordedIn <= committed; {
		p.waiting++
	}
	return p.entries[from:p.waiting]
}

// adopt makes a source's plan the run's, unless it is one that must not be carried out.
func (r *Run) adopt(p *plan, objects []*observation) {
	switch expected := r.spec.ExpectPlan; {
	case p.targets > int(r.spec.MaxTargets):
		r.failure, r.abandoned = tooMany(r.spec, p.targets, false), true
	case expected != "" && expected != p.digest:
		r.failure, r.abandoned = kube.Failf(v1alpha1.ReasonPlanChanged, "the plan is not the one that was approved, so nothing is changed: "+
			"its digest is %s, and expectPlan is %s; preview it again with dryRun and without expectPlan", p.digest, expected), true
	}
	if r.abandoned {
		r.refused = p
		r.holding.Set(0)
		return
	}
	r.plan = p
	Count(&r.tally.summary, v1alpha1.OutcomeSkipped, p.unlisted)
	for i, seen := range objects {
		objects[i] = nil // A large plan is not held twice.
		o := &object{Subject: seen.Subject}
		if p.add(o, seen.effects, r.serial+1); Settled(seen.outcome()) {
			o.approved = nil
		}
		r.open[seen.Object.UID] = o
		r.advance(o, seen.finding, true)
		for _, content := range seen.contents {
			r.observe(content, o)
		}
	}
	p.complete = true
}

// Approval returns what a preview would do to each object, for Config.Approved. An object whose write was
// refused is among them, since its way may be clear by the time of the real run.
func (r *Run) Approval() map[types.UID][]string {
	approval := map[types.UID][]string{}
	if planner, err := plannerOf(r.config.Removal); r.plan != nil && err == nil {
		for _, o := range r.plan.entries {
			if o.outcome() == v1alpha1.OutcomePlanned {
				approval[o.report.Target.UID] = o.report.Effects
			} else if o.retrying() {
				approval[o.Object.UID] = planner.Plan(&o.Subject).Effects()
			}
		}
	}
	return approval
}

// openApproval returns what a sealed plan may still do.
func (p *plan) openApproval() map[types.UID][]string {
	approval := map[types.UID][]string{}
	for _, o := range p.entries {
		if o.phase != done {
			approval[o.Object.UID] = o.approved
		}
	}
	return approval
}

// Results returns the result of every object in the plan, sorted.
func (r *Run) Results() []v1alpha1.Result {
	if r.plan == nil {
		return nil
	}
	results := resultsOf(r.plan.entries, r.now())
	slices.SortFunc(results, CompareResults)
	return results
}

func resultsOf(objects []*object, now time.Time) []v1alpha1.Result {
	results := make([]v1alpha1.Result, len(objects))
	for i, o := range objects {
		results[i] = o.result(now)
	}
	return results
}

// Checkpoint is what an earlier process stored of a run.
type Checkpoint struct {
	Target, Digest string
	Warnings       []string
	// Results has one for each object that is known: in a plan all that are open, and those settled that have a name.
	// An open one may lack its name.
	Results []v1alpha1.Result
	// Changed and Unchanged count the settled objects that have no result.
	Changed, Unchanged int64
	// Planned is true if Results are a plan, and Recorded if pages in their order are stored.
	Planned, Recorded bool
	// Suspended is true if no write has been started since it was stored.
	Suspended bool
	// Failure is why a run had no plan yet.
	Failure *kube.Failure
}

// lastChance is how long after its timeout a run without a plan may be taken up again.
const lastChance = 5 * time.Second

func (r *Run) restore(c *Checkpoint, now time.Time) {
	r.target, r.warnings, r.publishAt = c.Target, c.Warnings, Never
	if c.Planned || r.standing() {
		r.queue.quietUntil = now.Add(time.Minute)
	}
	Count(&r.tally.summary, v1alpha1.OutcomeRemoved, c.Changed)
	Count(&r.tally.summary, v1alpha1.OutcomeSkipped, c.Unchanged)
	if !c.Planned {
		for _, result := range slices.Backward(c.Results) {
			r.tally.add(&object{finding: finding{report: &action.Report{Result: result}}}, true)
		}
		// A run whose timeout ran out while no process had it must not fire on whatever has appeared since.
		if c.Failure != nil && now.After(r.deadlines.ForWaiting(time.Time{}).Add(lastChance)) {
			r.failure, r.abandoned = c.Failure, true
		}
		return
	}
	r.plan = &plan{digest: c.Digest, sealed: r.spec.ExpectPlan != ""}
	planner, _ := plannerOf(r.config.Removal) // Its failure is the source's to tell.
	contents := planner != nil && planner.Traits().Contents
	if !contents { // Contents do not count, and without their results cannot be told from containers.
		r.plan.targets = int(c.Changed)
	}
	kinds := map[[2]string]*kube.Resource{}
	for _, result := range c.Results {
		key := [2]string{result.Target.APIVersion, result.Target.Kind}
		if kinds[key] == nil {
			kinds[key] = kube.Unresolved(key[0], key[1])
		}
		o := restored(result, kinds[key], r.deadlines.Since)
		if o.Inside = contents && result.Target.Name != "" && !o.Resource.IsContainer(); o.Inside {
			o.family = &family{hold: unseenInside}
		} else if ClassOf(result.Outcome) != Unchanged {
			r.plan.targets++
		}
		o.Unsure = o.Unsure && (!c.Suspended || o.report != nil)
		r.plan.add(o, result.Approved, 0)
		if o.phase == done {
			r.tally.add(o, false)
			r.plan.openTargets -= countOf(!o.Inside)
		} else {
			r.open[result.Target.UID] = o
		}
	}
	r.plan.complete, r.plan.waiting = true, len(r.plan.entries)
	for _, o := range r.open {
		if o.Inside && r.plan.openTargets == 0 {
			o.orphaned = true
		}
	}
	for page := range r.plan.changedIn {
		r.plan.changedIn[page] = int64(countOf(!c.Recorded))
	}
}

func countOf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// restored returns an object as a stored result shows it. Unless it was being refused, a write may have landed since.
func restored(result v1alpha1.Result, r *kube.Resource, since time.Time) *object {
	ref := result.Target
	o := &object{Subject: action.Subject{
		Resource: r, Object: &kube.Object{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}, Stale: true,
		Removed: result.Removed, Deletion: result.Deletion, Warnings: result.Warnings, ChangedEarlier: len(result.Removed) > 0,
		SureAt: Never, Unsure: result.Outcome != v1alpha1.OutcomeBlocked || result.Reason == v1alpha1.ReasonAPIUnavailable,
	}}
	f := finding{writes: result.Outcome == v1alpha1.OutcomeBlocked && result.Reason != v1alpha1.ReasonProtected}
	if result.Outcome != v1alpha1.OutcomeWaiting {
		f.report, o.started = &action.Report{Result: result}, since
	}
	o.transition(f, true, since)
	return o
}
