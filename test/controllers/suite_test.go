// Package controllers tests the verdict, the order of deletes and leftovers with real controllers, which are too slow to
// build for CI.
package controllers

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

var folder = flag.String("controllers", "", "the folder that hack/controllers.sh prints")

func TestControllers(t *testing.T) {
	if *folder == "" {
		t.Fatal("this suite needs -controllers; run make test-controllers")
	}
	RegisterFailHandler(Fail)
	RunSpecs(t, "Real controllers")
}

var _ = BeforeSuite(func() {
	StartBareCluster(localcluster.Options{})
	// The custom resources act as accounts of their own, and manage objects in default.
	Kubectl("create", "rolebinding", "writers", "-n", "default", "--clusterrole=edit", "--group=system:serviceaccounts")
	// Kubernetes goes on making its own objects for a moment.
	Eventually(everything).Should(ContainElements(
		HavePrefix("ServiceAccount default/default "), HavePrefix("ConfigMap kube-node-lease/kube-root-ca.crt ")))
})

// everything describes each object of the cluster, but for Events, by its name and by what an operator could leave on it.
func everything() (objects []string) {
	GinkgoHelper()
	lists, err := Cluster.Clientset.Discovery().ServerPreferredResources()
	Expect(err).NotTo(HaveOccurred())
	for _, list := range lists {
		for _, kind := range list.APIResources {
			if kind.Kind == "Event" || !slices.Contains(kind.Verbs, "delete") {
				continue
			}
			var found metav1.PartialObjectMetadataList
			found.SetGroupVersionKind(schema.FromAPIVersionAndKind(list.GroupVersion, kind.Kind+"List"))
			Expect(client.IgnoreNotFound(Admin.List(Ctx, &found))).To(Succeed())
			for _, o := range found.Items {
				objects = append(objects, fmt.Sprintln(kind.Kind, o.Namespace+"/"+o.Name, o.Labels, o.Annotations, o.Finalizers))
			}
		}
	}
	return append(objects, strings.Fields(Kubectl("get", "clusterrole", "admin", "-o", "jsonpath={.rules[*].apiGroups[*]}"))...)
}

// differences returns what the cluster has gained or lost since it was as before.
func differences(before []string) (lines []string) {
	now := everything()
	for _, object := range now {
		if !slices.Contains(before, object) {
			lines = append(lines, "+ "+object)
		}
	}
	for _, object := range before {
		if !slices.Contains(now, object) {
			lines = append(lines, "- "+object)
		}
	}
	return lines
}
