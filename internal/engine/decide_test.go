package engine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
)

func TestDecide(t *testing.T) {
	protected := veto{outcome: v1alpha1.OutcomeProtected, why: "it is labelled"}
	terminating := func(in *situation) { in.subject.Object.Deleted = epoch }
	for name, c := range map[string]struct {
		vary    func(*situation)
		verdict verdict
		outcome v1alpha1.Outcome
		steps   int
	}{
		"due":                   {func(*situation) {}, apply, "Waiting", 1},
		"too young":             {func(in *situation) { in.eligible = epoch.Add(time.Hour) }, wait, "Waiting", 1},
		"not due, in a preview": {func(in *situation) { in.change.Due, in.spec.DryRun = epoch.Add(time.Hour), true }, apply, "Waiting", 1},
		"dormant":               {func(in *situation) { in.change.Dormant = true }, wait, "Waiting", 0},
		"dormant, in a preview": {func(in *situation) { in.change.Dormant, in.spec.DryRun = true, true }, skip, "Skipped", 0},
		"protected":             {func(in *situation) { in.veto = protected }, skip, "Protected", 0},
		"protected and named":   {func(in *situation) { in.veto, in.named = protected, true }, skip, "Blocked", 0},
		"protected half way":    {func(in *situation) { in.veto, in.subject.Removed = protected, []string{"a"} }, skip, "Removed", 0},
		"protected after its delete, and only waited for": {func(in *situation) {
			in.veto, in.subject.Deletion = protected, &v1alpha1.Deletion{}
			terminating(in)
		}, apply, "Waiting", 0},
		"live contents": {func(in *situation) { in.subject.Role = action.Content }, wait, "Waiting", 0},
		"live contents that Kubernetes cannot delete": {func(in *situation) { in.subject.Role = action.UnconvertibleContent }, apply, "Waiting", 1},
		"held contents": {func(in *situation) {
			in.subject.Role, in.hold = action.Content, "Pods go first"
			terminating(in)
		}, wait, "Waiting", 0},
	} {
		in := situation{
			subject: &action.Subject{Resource: &kube.ConfigMaps, Object: &kube.Object{Name: "x"}},
			change:  action.Change{Steps: []action.Step{{Verb: action.Delete}}}, spec: &v1alpha1.CommonSpec{}, now: epoch,
		}
		c.vary(&in)
		d := decide(in)
		NewWithT(t).Expect([]any{d.verdict, d.outcome(), len(d.change.Steps)}).To(Equal([]any{c.verdict, c.outcome, c.steps}), name)
	}
}
