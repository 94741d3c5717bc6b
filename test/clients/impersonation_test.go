package clients

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// make test-newest shows that the verbs are enough for every feature. This shows that they are all there is.
var _ = Describe("Constrained impersonation", func() {
	It("leaves the operator's token only the verbs that Excise uses, and the accounts that the chart names", func() {
		const everything = `{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`
		Account(ns, "cleaner", everything)
		Account(ns, "other", everything)
		token, err := Cluster.Token(System, "excise")
		Expect(err).NotTo(HaveOccurred())
		try := func(account, command string) error {
			_, err := Cluster.Run("", "kubectl", append(strings.Fields(command), "-n", ns, "--token="+token, "--as=system:serviceaccount:"+ns+":"+account)...)
			return err
		}
		unused := []string{"create token cleaner", "create configmap new --dry-run=server", "create rolebinding new --clusterrole=view --user=x --dry-run=server"}
		for _, command := range unused {
			Eventually(try).WithArguments("cleaner", command).Should(Succeed())
		}

		Expect(Cluster.Install("--set", "impersonation.constrained=true,impersonation.serviceAccountNames={cleaner}")).To(Succeed())
		DeferCleanup(func() error { return Cluster.Install() })
		for _, command := range unused {
			Eventually(try).WithArguments("cleaner", command).Should(MatchError(ContainSubstring("cannot impersonate")))
		}
		Expect(try("cleaner", "get configmaps")).To(Succeed())
		Eventually(try).WithArguments("other", "get configmaps").Should(MatchError(ContainSubstring("cannot impersonate")))

		for _, account := range []string{"serviceAccountName: cleaner", ""} {
			target := ConfigMap(ns, "x")
			RemoveResources(ns, "target: {%s, name: x}, %s", cm, account).Ready("Completed")
			Expect(target.Exists()).To(BeFalse())
		}
		RemoveResources(ns, "target: {%s, name: x}, serviceAccountName: other", cm).Stalled("NotAllowed")
	})

	It("is refused for a server that would not know the verbs", func() {
		_, err := Cluster.Run("", "helm", "template", "charts/excise", "--set", "impersonation.constrained=true", "--kube-version=1.35.2")
		Expect(err).To(MatchError(ContainSubstring("needs Kubernetes 1.36")))
	})
})
