package finalizer

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/internal/pattern"
)

func TestFinalizer(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Finalizer")
}

var _ = DescribeTable("A pattern", func(name string, spares bool) {
	taking, spared := Match(pattern.Set{"*"}, []string{name, name})
	if spares {
		taking, spared = spared, taking
	}
	Expect(taking).To(Equal([]string{name}))
	Expect(spared).To(BeEmpty())
	taking, _ = Match(pattern.Set{"*", name}, []string{name})
	Expect(taking).To(Equal([]string{name}), "the exact name always takes it")
},
	EntryDescription("and %s: spares it is %t"),
	Entry(nil, "kubernetes", true), Entry(nil, "orphan", true), Entry(nil, "foregroundDeletion", true),
	Entry(nil, "kubernetes.io/pvc-protection", true), Entry(nil, "batch.kubernetes.io/job-tracking", true),
	Entry(nil, "k8s.io/x", true), Entry(nil, "customresourcecleanup.apiextensions.k8s.io", true),
	Entry(nil, "cluster.x-k8s.io/machine", false), Entry(nil, "kubernetes.io.example.com/x", false), Entry(nil, "example.com/kubernetes.io", false),
)
