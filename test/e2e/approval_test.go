package e2e

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

func recordsOf(r Removal) []v1alpha1.RemovalRecord {
	GinkgoHelper()
	var list v1alpha1.RemovalRecordList
	Expect(Admin.List(Ctx, &list, client.InNamespace(r.GetNamespace()), client.MatchingLabels{"cleanup.excise.dev/removal-uid": string(r.GetUID())})).To(Succeed())
	return list.Items
}

var _ = Describe("Approving a preview", func() {
	const like = "labels: {bulk: 'yes'}, finalizers: [" + Held + "]"
	strip := bulk + ", finalizers: ['*']"

	It("carries out exactly that plan, under any name, and nothing once it has changed", func() {
		Many(ns, 3)
		digest := RemoveFinalizers(ns, "%s, dryRun: true", strip).Ready("DryRun").PlanDigest
		Expect(digest).To(HavePrefix("sha256:"))
		extra := ConfigMap(ns, "extra", like)
		r := RemoveFinalizers(ns, "%s, expectPlan: %q", strip, digest)
		Expect(r.Stalled("PlanChanged").PlanDigest).NotTo(BeElementOf("", digest))

		extra.Patch(`{metadata: {labels: null}}`)
		first := Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {finalizers: [%s, other.example.com/x]}}`, Held)
		r.Edit("runID: more-to-take").Stalled("PlanChanged")
		first.Patch(`{metadata: {finalizers: [%s]}}`, Held)
		Consistently(StillHeld, "1s").WithArguments(ns).Should(Equal(4))

		By("sparing an object that gains a match before its turn, also across a restart")
		binding := Policy(ns, "configmaps", "'frozen'")
		r.Edit("runID: as-approved").Counts(0, 0, 0, 3)
		stopOperator()
		binding.Delete()
		Eventually(Cluster.Run).WithArguments("", "kubectl", "label", "-n", ns, "cm/extra", "a=b").ShouldNot(BeEmpty())
		first.Patch(`{metadata: {finalizers: [%s, other.example.com/x]}}`, Held)
		startOperator()
		status := r.Ready("Completed")
		Expect(status.PlanDigest).To(Equal(digest))
		Expect(status.Outcomes()).To(Equal(map[string]string{"cm-0000": "Skipped", "cm-0001": "Removed", "cm-0002": "Removed"}))
		Expect(first.Untouched()).To(BeTrue())
	})

	It("covers what a container holds", func() {
		ConfigMap(ns, "x", hold)
		for _, spec := range []struct{ kind, more string }{
			{"ResourceRemoval", ""}, {"FinalizerRemoval", hold + ", includeContents: true, delete: {}, terminatingFor: 0s"},
		} {
			target := fmt.Sprintf("target: {apiVersion: v1, kind: ns, name: %s}", ns)
			digest := NewRemoval(spec.kind, System, "dryRun: true, %s, %s", target, spec.more).Ready("DryRun").PlanDigest
			late := ConfigMap(ns, "late")
			r := NewRemoval(spec.kind, System, "expectPlan: %q, %s, %s", digest, target, spec.more)
			r.Stalled("PlanChanged")
			late.Delete()
			if spec.kind == "FinalizerRemoval" {
				expectNamespaceGone(r.Edit("runID: again"))
			}
		}
	})
})

var _ = Describe("The record of a run", func() {
	It("names every object once after a crash, can be read with view, narrows but never widens, and goes with its run", func() {
		const count = 130
		Many(ns, count)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, "%s, finalizers: [%s], maxTargets: 200", bulk, Held)
		gate.Await(16)
		Expect(recordsOf(r)).To(ConsistOf(HaveField("Results", HaveLen(count))))
		crashOperator()
		gate.Open()
		Existing("v1", "ConfigMap", ns, "cm-0129").Patch(`{metadata: {finalizers: null}}`).Delete()
		late, record := ConfigMap(ns, "late", "labels: {bulk: 'yes'}, finalizers: ["+Held+"]"), recordsOf(r)[0]
		record.Results = append(record.Results, v1alpha1.Result{Outcome: v1alpha1.OutcomeWaiting,
			Target: v1alpha1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: ns, Name: "late", UID: late.GetUID()}})
		Expect(Admin.Update(Ctx, &record)).To(Succeed())
		startOperator()
		r.Ready("Completed")
		r.Counts(count, 0, 0, 0)
		Expect(late.Untouched()).To(BeTrue())

		Kubectl("create", "rolebinding", "view", "-n", ns, "--clusterrole=view", "--user=viewer")
		Kubectl("create", "rolebinding", "admin", "-n", ns, "--clusterrole=admin", "--user=owner")
		lines := strings.Fields(Kubectl("get", "removalrecords", "-n", ns, "--as=viewer", "-o", `jsonpath={range .items[*].results[*]}{.target.name}={.outcome} {end}`))
		Expect(lines).To(And(HaveLen(count), ContainElements("cm-0128=Removed", "cm-0129=Deleted"), Satisfy(slices.IsSorted[[]string])))
		Expect(Cluster.Run("", "kubectl", "delete", "removalrecords", "--all", "-n", ns, "--as=owner")).Error().To(MatchError(mention("forbidden")))
		Expect(recordsOf(r)[0].OwnerReferences).To(ConsistOf(HaveField("UID", r.GetUID())))

		r.Edit("target: {selector: null, name: late}").Ready("Completed")
		Expect(recordsOf(r)).To(BeEmpty())
		Expect(audit.Requests().To("removalrecords", "create")).
			To(ConsistOf(HaveField("ObjectRef.Name", string(r.GetUID())+"-0"), HaveField("ObjectRef.Name", "history-0")))
	})

	It("keeps a run from starting, and says so, while it cannot be written", func() {
		Many(ns, 101)
		restore := func() { Expect(Cluster.Install(chartValues...)).To(Succeed()) }
		DeferCleanup(restore)
		// Under any other field manager, the edit would make later upgrades conflict.
		Pipe(strings.ReplaceAll(Kubectl("get", "clusterrole", "excise:operator", "-o", "yaml"), "removalrecords", "others"),
			"apply", "--server-side", "--field-manager=helm", "-f", "-")
		r := RemoveFinalizers(ns, "%s, finalizers: [%s], maxTargets: 200", bulk, Held)
		Expect(r.Stalled("AdmissionDenied").Message()).To(mention("RemovalRecords"))
		Expect(StillHeld(ns)).To(Equal(101))
		restore()
		r.Ready("Completed")
	})
})

var _ = Describe("maxPerMinute", func() {
	It("lets the rest wait without a timeout, also across a restart", func() {
		Many(ns, 5)
		r := RemoveFinalizers(ns, "%s, finalizers: [%s], maxPerMinute: 2, timeout: 1s", bulk, Held)
		r.Counts(2, 0, 3, 0)
		crashOperator()
		startOperator()
		Consistently(func() bool { return StillHeld(ns) == 3 && r.Status().Is("Reconciling") }, "3s").Should(BeTrue())
		r.Edit("maxPerMinute: null").Counts(5, 0, 0, 0)
	})
})

var _ = Describe("The reviewed cleanup in the manual", func() {
	It("goes from its preview to the approved run", func() {
		ConfigMap(ns, "old", "labels: {app: legacy}")
		r := applySample("reviewed-cleanup")[0]
		digest := r.Ready("DryRun").PlanDigest
		Expect(Kubectl("get", "-n", ns, "rr/legacy-config", "-o", "jsonpath={.status.planDigest}")).To(Equal(digest))
		Expect(r.Edit("dryRun: null, expectPlan: %q", digest).Ready("Completed").Outcomes()).To(Equal(map[string]string{"old": "Deleted"}))
	})
})
