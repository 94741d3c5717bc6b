package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("The status", func() {
	const label = "labels: {bulk: 'yes'}"

	It("follows the generation of a removal that is terminating behind a hook's finalizer, and runs nothing for it", func() {
		ConfigMap(ns, "x")
		held := ConfigMap(ns, "held", `labels: {cleanup.excise.dev/protect: "true"}`)
		finished, open := RemoveResources(ns, "target: {%s, name: x}", cm), RemoveResources(ns, "target: {%s, name: held}", cm)
		finished.Ready("Completed")
		open.Stalled("Protected")
		for _, r := range []Removal{finished, open} {
			r.Patch(`{metadata: {finalizers: [argocd.argoproj.io/hook-finalizer]}}`).Delete()
			DeferCleanup(r.Patch, `{metadata: {finalizers: null}}`)
		}
		Expect(finished.Ready("Completed").ObservedGeneration).To(BeEquivalentTo(2))
		open.Until(func(s Status) bool { return strings.Contains(s.Message(), "being deleted") })
		Consistently(held.Patch(`{metadata: {labels: null}}`).Untouched).Should(BeTrue())
	})

	It("is Excise's whole, also after someone has put another there", func() {
		ConfigMap(ns, "x")
		original := RemoveResources(ns, "target: {%s, name: x}", cm)
		original.Ready("Completed")
		put := func(r Removal) {
			now := r.Now()
			now.Object["status"] = original.Now().Object["status"]
			Expect(Admin.Status().Update(Ctx, now)).To(Succeed())
		}
		o := ConfigMap(ns, "x", `labels: {cleanup.excise.dev/protect: "true"}`)
		stopOperator()
		restored := RemoveResources(ns, "target: {%s, name: x}, ttlSecondsAfterFinished: 3600", cm)
		put(restored)
		startOperator()
		status := restored.Stalled("Protected")
		Expect(status.CompletionTime).To(BeNil())
		Expect(status.Conditions).To(HaveLen(2))

		By("in mid-run")
		put(restored)
		restored.Stalled("Protected")
		o.Patch(`{metadata: {labels: null}}`)
		restored.Ready("Completed")

		By("and after the run, which is not repeated")
		later := ConfigMap(ns, "x")
		put(restored)
		Expect(restored.Until(func(s Status) bool { return s.Run.RemovalUID == restored.GetUID() }).Only().Target.UID).To(Equal(o.GetUID()))
		Consistently(later.Untouched).Should(BeTrue())
	})

	It("ends a run whose CRD went while no operator ran", func() {
		crd, group := CRD("Widget")
		widget := custom(group, "Widget", "w")
		r := RemoveResources(System, `target: {apiVersion: %s/v1, kind: Widget, all: true, namespace: %s}`, group, ns)
		r.Until(func(s Status) bool { return s.Of("w").Outcome == v1alpha1.OutcomeTerminating })
		stopOperator()
		widget.Patch(`{metadata: {finalizers: null}}`)
		Eventually(crd.Delete().Exists).Should(BeFalse())
		startOperator()
		Expect(r.Ready("Completed").Only().Outcome).To(Equal(v1alpha1.OutcomeDeleted))
	})

	It("blocks only the objects of a namespace that became Forbidden while no operator ran", func() {
		open, shut := NewNamespace("team: "+ns), NewNamespace("team: "+ns)
		subject, read := "{kind: ServiceAccount, name: cleaner, namespace: "+ns+"}", `{apiGroups: [""], resources: [configmaps], verbs: [get, list]}`
		Account(ns, "cleaner")
		Grant("", subject, `{apiGroups: [""], resources: [namespaces], verbs: [list]}`)
		roles := []Object{Grant(open, subject, read), Grant(shut, subject, read)}
		ConfigMap(open, "x", label)
		ConfigMap(shut, "x", label)
		r := RemoveResources(ns, `target: {%s, name: x, namespaceSelector: {matchLabels: {team: %s}}}, serviceAccountName: cleaner`, cm, ns)
		r.Counts(0, 0, 0, 2)
		stopOperator()
		roles[0].Patch(`{rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]}`)
		roles[1].Patch(`{rules: []}`)
		startOperator()
		Expect(r.Counts(1, 0, 0, 1).Results[0].Target.Namespace).To(Equal(shut))
	})

	It("of a preview says in every message that it is one, and claims no change", func() {
		ConfigMap(ns, "a", label)
		ConfigMap(ns, "b", label, hold)
		Secret(ns, "s", "a").Patch(`{metadata: {%s}}`, hold)
		Policy(ns, "secrets", "'frozen'")
		r := RemoveFinalizers(System, `target: {apiVersion: v1, kind: ns, name: %s}, %s, delete: {}, terminatingFor: 0s, includeContents: true, dryRun: true`, ns, hold)
		status := r.Counts(2, 0, 0, 1)
		Expect(status.Message()).To(HavePrefix("Dry run: 2 would change"))
		Expect(status.Results).To(HaveEach(HaveField("Message", And(HavePrefix("Dry run: "), Not(mention("terminating"))))))
		Expect(status.Of(ns).Impact.Counts).To(And(HaveLen(3), HaveKeyWithValue("ConfigMap", BeEquivalentTo(3)),
			HaveKeyWithValue("Secret", BeEquivalentTo(1)), HaveKeyWithValue("ServiceAccount", BeEquivalentTo(1))))
		Expect(Kubectl("get", "fr", "-n", System, r.GetName())).To(MatchRegexp(`DRY-RUN.*\n.* true `))
	})

	It("tells of matches that were left alone in a system namespace, or held by what a pattern spares", func() {
		finalizer := fmt.Sprintf("finalizers: [%s.example.com/auth]", ns)
		ConfigMap(ns, "x", finalizer)
		system := ConfigMap("kube-system", ns, finalizer)
		target := fmt.Sprintf("target: {%s, all: true, allNamespaces: true}, %s", cm, finalizer)
		left := mention("1 object", "ConfigMap kube-system/"+ns, "target.namespace")
		Expect(RemoveFinalizers(System, "%s", target).Ready("Completed").Warnings).To(ConsistOf(left))
		system.Delete()
		Expect(RemoveFinalizers(System, "%s, mode: Continuous, terminatingFor: 0s", target).Ready("Watching").Warnings).To(ConsistOf(left))
		system.Patch(`{metadata: {finalizers: null}}`)

		ConfigMap(ns, "stuck", "finalizers: [kubernetes.io/own]").Delete()
		Expect(RemoveFinalizers(ns, `target: {%s, name: stuck}, finalizers: ["*"]`, cm).Ready("NothingToRemove").Only().Warnings).
			To(ConsistOf(mention("still held by kubernetes.io/own")))
	})
})
