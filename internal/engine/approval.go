package engine

import (
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// Approval is all that may be done to one object.
type Approval struct {
	// Effects are what may be taken off, with action.DeleteEffect for a delete.
	Effects []string
	// digest stands for all of the effects, when only the first of them were stored.
	digest string
}

const (
	// approvedBytes is how much of an approval's effects a result spells out. It lets a page of them fit in a record.
	approvedBytes = 512
	// releasedCut is where releases without a digest cut the list.
	releasedCut = 128
)

func (seen *observation) approval() Approval { return Approval{Effects: seen.effects} }

func digestOfNames(names []string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", names)))[:32]
}

// store writes an approval into a result.
func (a *Approval) store(result *v1alpha1.Result) {
	if a == nil {
		return
	}
	result.Approved, result.ApprovedDigest = a.Effects, a.digest
	room := approvedBytes
	for i, effect := range a.Effects {
		room -= len(effect) + len(`"",`)
		if room < 0 {
			result.Approved, result.ApprovedDigest = a.Effects[:i], digestOfNames(a.Effects)
			return
		}
	}
}

// storedApproval reads what store wrote.
func storedApproval(result v1alpha1.Result) Approval {
	if result.ApprovedDigest == "" && len(result.Approved) == releasedCut {
		return Approval{Effects: result.Approved, digest: "unknown"}
	}
	return Approval{Effects: result.Approved, digest: result.ApprovedDigest}
}

// check says why a change is not the approved one. It is a failure where that cannot be told.
func (a *Approval) check(c action.Change) (veto, error) {
	if a == nil {
		return veto{}, nil
	}
	effects := c.Effects()
	switch unapproved := action.Without(effects, a.Effects); {
	case len(unapproved) == 0 || (a.digest != "" && a.digest == digestOfNames(effects)):
		return veto{}, nil
	case a.digest != "":
		return veto{}, kube.Failf(v1alpha1.ReasonPlanChanged, "what it would lose cannot be shown to be what was approved before the "+
			"operator restarted; preview it again with dryRun and without expectPlan")
	default:
		why := "it has changed, and " + words.List(unapproved) + " was not in the approved plan"
		return veto{outcome: v1alpha1.OutcomeSkipped, why: why}, nil
	}
}

// Approval returns what a preview would do to each object, for Config.Approved. An object whose write was
// refused is among them, since its way may be clear by the time of the real run.
func (r *Run) Approval() map[types.UID]Approval {
	approval := map[types.UID]Approval{}
	planner, err := plannerOf(r.config.Removal)
	if r.plan == nil || err != nil {
		return approval
	}
	for _, o := range r.plan.entries {
		if o.outcome() == v1alpha1.OutcomePlanned {
			approval[o.report.Target.UID] = Approval{Effects: o.report.Effects}
		} else if o.retrying() {
			approval[o.Object.UID] = Approval{Effects: planner.Plan(&o.Subject).Effects()}
		}
	}
	return approval
}

// openApproval returns what a sealed plan may still do.
func (p *plan) openApproval() map[types.UID]Approval {
	approval := map[types.UID]Approval{}
	for _, o := range p.entries {
		if o.phase != done && o.approved != nil {
			approval[o.Object.UID] = *o.approved
		}
	}
	return approval
}
