package manual

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

func removals(r *reader) {
	withExcise()
	Create("", `{apiVersion: v1, kind: Node, metadata: {name: worker-1, finalizers: [test/test]}}`)
	applySample("node-finalizer")
	Expect(r.runs("kubectl wait")).To(MatchRegexp(`worker-1 .* True +Completed`))
}

func secretKeyRemoval(r *reader) {
	inShop()
	secret := Secret(shop, "credentials", "token", "old-token")
	r.runs("kubectl excise keys")
	Expect(keysOf(secret)).To(And(HaveLen(1), HaveKey("token")))

	staged := Create(shop, `{apiVersion: v1, kind: Secret, type: %s, stringData: {kept: a}, metadata: {name: excise-staged-5d41402abc4b2a76, labels: {%s: x},
		annotations: {cleanup.excise.dev/original: '{"metadata":{"namespace":"shop","name":"frozen","uid":"gone"},"immutable":true}'}}}`,
		v1alpha1.SecretTypeStaged, v1alpha1.StagedLabel)
	Expect(r.runs("kubectl get secrets")).To(MatchRegexp(`shop +` + staged.GetName()))
	Expect(keysOf(Existing("v1", "Secret", shop, "frozen"))).To(HaveKey("kept"))
	Expect(staged).To(beGone())
}

func fieldRemoval(r *reader) {
	inShop()
	settings := createAs("old-tool", shop, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {example.com/tier: a}}, data: {legacy.conf: a, old.conf: a}}`)
	settings.Patch(`{data: {app.conf: b}}`)
	r.runs("kubectl excise fields")
	Expect(keysOf(settings)).To(And(HaveLen(2), Not(HaveKey("legacy.conf"))))
	Expect(settings.Now().GetLabels()).To(BeEmpty())
	Expect(settings.Now().GetManagedFields()).NotTo(ContainElement(HaveField("Manager", "old-tool")))
}

func operating(r *reader) {
	changeHistory(r)
	r.runs("kubectl create clusterrolebinding")
	DeferCleanup(Kubectl, "delete", "clusterrolebinding", "excise-metrics")
	Eventually(func() error {
		_, err := Cluster.Run("", "kubectl", "auth", "can-i", "get", "/metrics", "--as=system:serviceaccount:monitoring:prometheus")
		return err
	}).Should(Succeed())
}
