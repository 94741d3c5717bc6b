// Package manual types the commands of README.md and docs/ into a shell, on a real control plane, as a reader would.
package manual

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestManual(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manual")
}

// The suite has a cluster of its own, since the manual's commands use fixed names and look at every namespace.
var _ = BeforeSuite(func() { StartBareCluster(localcluster.Options{}) })

// operator is nil while Excise is not installed.
var operator *localcluster.Operator

// withExcise installs the chart and starts the operator, unless an earlier page has left them.
func withExcise() {
	GinkgoHelper()
	if operator == nil {
		Expect(Cluster.Install()).To(Succeed())
		startOperator()
	}
}

// withoutExcise uninstalls the chart. The CRDs stay, if they were there.
func withoutExcise() {
	GinkgoHelper()
	stopOperator()
	Helm("uninstall", localcluster.Release, "-n", System, "--ignore-not-found")
}

// startOperator stands in for the kubelet, which would run the Deployment that was just installed.
func startOperator() {
	GinkgoHelper()
	Expect(Cluster.AwaitInstallation()).To(Succeed())
	AwaitPolicy()
	var err error
	operator, err = Cluster.StartOperator(localcluster.OperatorOptions{})
	Expect(err).NotTo(HaveOccurred())
}

func stopOperator() {
	GinkgoHelper()
	if operator != nil {
		Expect(operator.Terminate()).To(Succeed())
		operator = nil
	}
}
