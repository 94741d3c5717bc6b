// Package plugin drives the built kubectl plugin on a real control plane in which nothing of Excise is installed.
package plugin

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestPlugin(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Plugin")
}

// ns is a namespace of the test's own.
var ns string

var _ = BeforeSuite(func() { StartBareCluster(localcluster.Options{Audit: true}) })

var _ = BeforeEach(func() { ns = NewNamespace() })

// tenant makes an account with a built-in role, such as edit, in ns. It returns the flag with which the plugin signs
// in as that account, whose requests the audit log, Webhook and Gate then see.
func tenant(role string) string {
	GinkgoHelper()
	name := Unique("tenant")
	Create(ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}`, name)
	Kubectl("create", "rolebinding", name, "-n", ns, "--clusterrole="+role, "--serviceaccount="+ns+":"+name)
	token, err := Cluster.Token(ns, name)
	Expect(err).NotTo(HaveOccurred())
	Eventually(func() error {
		_, err := Cluster.Run("", "kubectl", "auth", "can-i", "list", "configmaps", "-n", ns, "--token="+token)
		return err
	}).Should(Succeed())
	return "--token=" + token
}

const hold = "finalizers: [test.example.com/hold]"

func mention(parts ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return And(matchers...)
}
