package e2e

import (
	"github.com/fluxcd/pkg/ssa"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("The plugin, on the operator's removals", func() {
	It("suspends so that a Flux sync does not undo it, and resumes only what it suspended", func() {
		flux := ssa.NewResourceManager(Admin, nil, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
		sync := func(name, more string) Removal {
			GinkgoHelper()
			// These are the managers whose fields kustomize-controller strips.
			options := ssa.ApplyOptions{Cleanup: ssa.ApplyCleanupOptions{FieldManagers: []ssa.FieldManager{
				{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationApply}, {Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate},
			}}}
			o := Parse(Manifest("ResourceRemoval", ns, name, "target: {"+cm+", name: x}, mode: Continuous, "+more))[0]
			Expect(flux.Apply(Ctx, o, options)).Error().NotTo(HaveOccurred())
			return Track(Object{Unstructured: o})
		}
		suspended := func(s Status) bool { return s.Reason() == "Suspended" }
		rule, explicit := sync("rule", ""), sync("explicit", "suspend: false")
		parked := RemoveKeys(ns, "target: {name: x}, keys: [a], suspend: true")

		Kubectl("patch", "-n", ns, "rr/rule", "--type=merge", "-p", `{"spec":{"suspend":true}}`)
		sync("rule", "").Ready("Watching")

		byHand := sync("by-hand", "")
		Kubectl("patch", "-n", ns, "rr/by-hand", "--type=merge", "-p", `{"spec":{"suspend":true}}`)

		ran := Excise("suspend", "--all", "-n", ns).Exits(0)
		Expect(ran.Stdout).To(mention("/rule suspended", "/explicit suspended", "was suspended already"))
		Expect(ran.Stderr).To(And(mention("kustomize-controller had set", "/explicit"), Not(mention("/rule"))))
		explicit.Until(suspended)
		sync("rule", "timeout: 1m").Until(suspended)
		sync("by-hand", "timeout: 1m")
		Expect(byHand.Now().Object["spec"]).To(HaveKeyWithValue("suspend", true))

		Expect(Excise("resume", "--all", "-n", ns).Exits(0).Stdout).To(mention("/rule resumed", "stays suspended"))
		rule.Ready("Watching")
		parked.Until(suspended)
		Excise("resume", "skr", parked.GetName(), "-n", ns).Exits(0)
		parked.Ready("NothingToRemove")
		Excise("suspend", "rr/rule", "-n", ns, "--as=nobody").Exits(1)
		By("whoever may patch a removal may stop it, but not start it")
		Grant(ns, "{kind: User, name: oncall}", "{apiGroups: [cleanup.excise.dev], resources: [resourceremovals], verbs: [get, patch]}")
		Eventually(func() int { return Excise("suspend", "rr/rule", "-n", ns, "--as=oncall").Code }).Should(BeZero())
		Excise("resume", "rr/rule", "-n", ns, "--as=oncall").Exits(1)
		Excise("suspend", "configmap/kube-root-ca.crt", "-n", ns).Exits(2)
		Expect(Excise("__complete", "suspend", "-n", ns, "rr/ru").Stdout).To(HavePrefix("rr/rule\n"))
	})

	It("shows every result of a run that has more than its status holds", func() {
		Many(ns, 120)
		r := RemoveFinalizers(ns, bulk+", finalizers: [%s], maxTargets: 120, dryRun: true", Held)
		digest := r.Ready("DryRun").PlanDigest
		var list v1alpha1.FinalizerRemovalList
		Excise("show", "fr", r.GetName(), "-n", ns, "-o", "json").Exits(0).Decode(&list)
		Expect(list.Items[0].Status.Results).To(And(HaveLen(120), HaveEach(HaveField("Outcome", v1alpha1.OutcomePlanned))))

		By("and its plan's digest is good for a local run")
		args := []string{"finalizers", "cm", "-l", "bulk=yes", Held, "-n", ns, "--max-targets=120"}
		Expect(Excise(append(args, "--dry-run")...).Exits(0).Stdout).To(mention(digest))
		Expect(Excise(append(args, "--yes", "--expect-plan=sha256:0")...).Exits(1).Stdout).To(mention("PlanChanged"))
		Expect(StillHeld(ns)).To(Equal(120))
		Excise(append(args, "--yes", "--expect-plan="+digest)...).Exits(0)
		Expect(StillHeld(ns)).To(BeZero())
	})

	It("shows a removal with blocked objects first, and follows it to its end", func() {
		ConfigMap(ns, "a", "labels: {bulk: 'yes'}")
		held := ConfigMap(ns, "b", "labels: {bulk: 'yes'}", hold)
		r := RemoveResources(ns, bulk+", timeout: 0s")
		name := "rr/" + r.GetName()
		r.Counts(1, 0, 1, 0)
		Expect(Excise("show", name, "-n", ns, "--watch").Exits(1).Stdout).To(MatchRegexp(`(?s)Terminating .*/b.*Deleted .*/a.*Stalled, StillTerminating`))

		r.Edit("timeout: 5m")
		watching, err := gexec.Start(PluginCommand("show", name, "-n", ns, "--watch", "-v=6"), GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { watching.Kill() })
		Eventually(watching.Err).Should(gbytes.Say("watch=true"))
		held.Patch("{metadata: {finalizers: []}}")
		Eventually(watching).Should(gexec.Exit(0))
		Expect(watching.Out).To(gbytes.Say("Completed"))

		var list v1alpha1.ResourceRemovalList
		Excise("show", name, "-n", ns, "-o", "json").Exits(0).Decode(&list)
		Expect(list.Kind).To(Equal("List"))
		Expect(list.Items[0].Status.Results).To(HaveLen(2))
	})
})
