// Package clients tests Excise with the real programs that people use it with, which are too slow to build for CI.
package clients

import (
	"flag"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

var clients = flag.String("clients", "", "the folder that hack/clients.sh prints")

func TestClients(t *testing.T) {
	if *clients == "" {
		t.Fatal("this suite needs -clients; run make test-clients")
	}
	RegisterFailHandler(Fail)
	RunSpecs(t, "Clients")
}

var (
	operator *localcluster.Operator
	// ns is a namespace of the test's own.
	ns string
)

var _ = BeforeSuite(func() { StartCluster(localcluster.Options{}) })

var _ = BeforeEach(func() {
	if operator == nil || operator.Exited() {
		startOperator(localcluster.OperatorOptions{})
	}
	ns = NewNamespace()
})

func startOperator(options localcluster.OperatorOptions) {
	GinkgoHelper()
	var err error
	operator, err = Cluster.StartOperator(options)
	Expect(err).NotTo(HaveOccurred())
}

// run runs a program in the checkout, as administrator, and returns all that it printed.
func run(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = Cluster.Root, Cluster.Env()
	out, err := cmd.CombinedOutput()
	GinkgoWriter.Printf("$ %s\n%s", cmd, out)
	return string(out), err
}

func inCheckout(path string) string { return filepath.Join(Cluster.Root, path) }

const (
	cm      = "apiVersion: v1, kind: ConfigMap"
	protect = `labels: {cleanup.excise.dev/protect: "true"}`
)

// removalOf is a ResourceRemoval of the ConfigMap that has its name.
func removalOf(name string) string {
	return Manifest("ResourceRemoval", ns, name, "target: {"+cm+", name: "+name+"}")
}

func removal(name string) Removal {
	return Removal{Object: Existing("cleanup.excise.dev/v1alpha1", "ResourceRemoval", ns, name)}
}
