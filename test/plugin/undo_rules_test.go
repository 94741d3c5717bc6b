package plugin

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

var _ = Describe("A rule that would refuse a restore", func() {
	preview := func(targets ...string) string {
		GinkgoHelper()
		file := filepath.Join(GinkgoT().TempDir(), "backup")
		return Excise(append([]string{"delete", "-n", ns, "--dry-run", "--backup", file}, targets...)...).Exits(0).Stdout
	}
	refuses := func(o Object) {
		GinkgoHelper()
		again := Parse(Essence(o.Unstructured))[0]
		Eventually(func() error { return Admin.Create(Ctx, again.DeepCopy(), client.DryRunAll) }).Should(MatchError(mention("forbidden")))
	}

	It("is not announced if it is a LimitRange that goes in the same run, and hides no rule that stays", func() {
		claim := Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: big, labels: {app: x, set: b}},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}`)
		pod := Create(ns, `{apiVersion: v1, kind: Pod, metadata: {name: big, labels: {app: x}},
			spec: {hostPID: true, containers: [{name: main, image: app, resources: {limits: {cpu: "4"}}}]}}`)
		const limits = `{apiVersion: v1, kind: LimitRange, metadata: {name: %s, labels: {%s}},
			spec: {limits: [{type: PersistentVolumeClaim, max: {storage: %s}}, %s]}}`
		Create(ns, limits, "goes", "app: x, set: b", "2Gi", `{type: Container, max: {cpu: "1"}}`)
		stays := Create(ns, limits, "stays", "", "9Gi", "")
		refuses(claim)
		refuses(pod)
		all := []string{"pvc,pods,limitranges", "-l", "app=x"}
		Expect(preview("pvc,pods", "-l", "app=x")).To(mention("back PersistentVolumeClaim "+ns+"/big", "back Pod "+ns+"/big"))
		Expect(preview(all...)).NotTo(mention("a restore cannot"))

		stays.Patch(`{spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 3Gi}}]}}`)
		Namespace(ns).Patch(`{metadata: {labels: {pod-security.kubernetes.io/enforce: baseline}}}`)
		Eventually(func() string { return preview(all...) }).Should(mention("back PersistentVolumeClaim "+ns+"/big", "PodSecurity"))

		stays.Patch(`{metadata: {labels: {set: b}}}`)
		_, file := undoable("delete", "pvc,limitranges", "-l", "set=b")
		undo(file).Exits(0)
		Expect(claim.Exists()).To(BeTrue())
	})

	It("is not announced if it is a policy that goes in the same run", func() {
		template := Create(ns, `{apiVersion: v1, kind: PodTemplate, metadata: {name: old, labels: {of: %s}}, template: {spec: {%s}}}`,
			ns, Container)
		Policy(ns, "podtemplates", "'no'").Patch(`{metadata: {labels: {of: %s}}}`, ns)
		Expect(preview("podtemplate/" + template.GetName())).To(mention("a restore cannot bring back PodTemplate"))
		Expect(preview("podtemplates,validatingadmissionpolicybindings", "-l", "of="+ns, "--include-cluster-scoped")).
			To(And(mention("2 would change"), Not(mention("a restore cannot"))))
	})
})
