package clients

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func helm(major int, args ...string) (string, error) {
	if major == 3 {
		return run(filepath.Join(*clients, "helm3"), args...)
	}
	return run(filepath.Join(Cluster.Bin, "helm"), args...)
}

func install(major int, template string, args ...string) (string, error) {
	return helm(major, append([]string{"install", Unique("app"), WriteChart(template), "-n", ns}, args...)...)
}

var _ = DescribeTableSubtree("Helm", func(major int) {
	It("warns of a hook that it deletes at once, and reports success all the same", func() {
		Expect(operator.Terminate()).To(Succeed()) // The operator is slower than Helm.
		target := ConfigMap(ns, "x")
		hook := strings.Replace(removalOf("x"), "metadata: {",
			"metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}, ", 1)
		Expect(install(major, hook)).To(And(ContainSubstring("delete policy hook-succeeded"), ContainSubstring("STATUS: deployed")))
		Expect(removal("x").Exists()).To(BeFalse())
		Expect(target.Exists()).To(BeTrue())
	})

	DescribeTable("runs the hook recipe", func(metadata string, code int, outcome OmegaMatcher) {
		old := Create(ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, %s},
			spec: {suspend: true, template: {spec: {restartPolicy: Never, %s}}}}`, metadata, Container)
		printed := make(chan string, 1)
		go func() {
			out, _ := helm(major, "install", "shop", "config/helm-hook", "-n", ns, "--timeout=5m")
			printed <- out
		}()
		Eventually(RunPluginPod(ns)).Should(Receive(HaveField("Code", code)))
		Eventually(printed).Should(Receive(outcome))
		Expect(old.Exists()).To(Equal(code != 0))
	},
		Entry("and goes on once the object is gone", "", 0, ContainSubstring("STATUS: deployed")),
		Entry("and fails long before its timeout if the object must stay", protect, 1, ContainSubstring("failed pre-install")),
	)
}, Entry("3", 3), Entry("4", 4))

var _ = Describe("Helm 3", func() {
	It("upgrades Excise's chart", func() {
		Expect(operator.Terminate()).To(Succeed())
		Expect(helm(3, "upgrade", localcluster.Release, localcluster.Chart, "-n", System)).To(ContainSubstring("STATUS: deployed"))
		startOperator(localcluster.OperatorOptions{})
		ConfigMap(ns, "x")
		RemoveResources(ns, "target: {%s, name: x}", cm).Ready("Completed")
	})

	It("does not wait for a removal, even with --wait", func() {
		ConfigMap(ns, "x", protect)
		Expect(install(3, removalOf("x"), "--wait")).To(ContainSubstring("STATUS: deployed"))
		removal("x").Stalled("Protected")
	})
})

var _ = Describe("A blank value", func() {
	var web, db Object
	BeforeEach(func() {
		web, db = ConfigMap(ns, "web", "labels: {app: shop, tier: web}"), ConfigMap(ns, "db", "labels: {app: shop, tier: db}")
	})
	selecting := func(tier, more string) string {
		return Manifest("ResourceRemoval", ns, "blank", "target: {"+cm+", selector: {matchLabels: {app: shop, tier: "+tier+"}}}, "+more)
	}

	It("is refused under Helm 4", func() {
		out, err := install(4, selecting("{{ .Values.tier }}", ""))
		Expect(err).To(HaveOccurred())
		Expect(out).To(ContainSubstring("matchLabels.tier"))
	})

	It("widens a selector under Helm 3", func() {
		Expect(install(3, selecting("{{ .Values.tier }}", ""))).Error().NotTo(HaveOccurred())
		removal("blank").Ready("Completed")
		Expect(db.Exists()).To(BeFalse())
	})

	It("turns a preview into a real run under Helm 3", func() {
		Expect(install(3, selecting("web", "dryRun: {{ .Values.dryRun }}"))).Error().NotTo(HaveOccurred())
		removal("blank").Ready("Completed")
		Expect(web.Exists()).To(BeFalse())
	})

	It("is dropped by kustomize when a patch touches the removal", func() {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "removal.yaml"), []byte(strings.Replace(selecting("web", ""), "spec: {", "spec:\n  dryRun:\n  <<: {", 1)), 0o600)).To(Succeed())
		build := func(patches string) string {
			Expect(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [removal.yaml]\n"+patches), 0o600)).To(Succeed())
			return Kubectl("kustomize", dir)
		}
		Expect(build("")).To(ContainSubstring("dryRun: null"))
		Expect(build(`patches: [{patch: '{apiVersion: cleanup.excise.dev/v1alpha1, kind: ResourceRemoval, metadata: {name: blank, namespace: ` + ns + `}, spec: {maxTargets: 5}}'}]`)).
			To(And(ContainSubstring("maxTargets: 5"), Not(ContainSubstring("dryRun"))))
	})

	It("changes nothing behind expectPlan", func() {
		preview := RemoveResources(ns, "target: {%s, selector: {matchLabels: {app: shop, tier: web}}}, dryRun: true", cm).Ready("DryRun")
		chart := WriteChart(selecting("{{ .Values.tier }}", "expectPlan: '"+preview.PlanDigest+"'"))
		Expect(helm(3, "install", "app", chart, "-n", ns)).Error().NotTo(HaveOccurred())
		removal("blank").Stalled("PlanChanged")
		Expect([]bool{web.Untouched(), db.Untouched()}).To(HaveEach(BeTrue()))

		Expect(helm(3, "upgrade", "app", chart, "-n", ns, "--set", "tier=web")).Error().NotTo(HaveOccurred())
		removal("blank").Ready("Completed")
		Expect([]bool{web.Exists(), db.Untouched()}).To(Equal([]bool{false, true}))
	})
})
