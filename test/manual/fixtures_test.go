package manual

import (
	"bytes"
	"encoding/json"
	"net/http"
	"path"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

const (
	// shop is the namespace of the manual's examples.
	shop = "shop"
	// leaked is the value that the reader looks for.
	leaked = Marker + "/leaked"
	day    = 24 * time.Hour
)

// inShop gives a page the operator and the namespace shop, and empties that afterwards.
func inShop() {
	GinkgoHelper()
	withExcise()
	if !Namespace(shop).Exists() {
		Create("", `{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, shop)
	}
	Eventually(Existing("v1", "ServiceAccount", shop, "default").Exists).Should(BeTrue())
	DeferCleanup(emptyShop)
}

// emptyShop is much faster than deleting the namespace.
func emptyShop() {
	GinkgoHelper()
	Kubectl("delete", "removals,removalbackups", "--all", "-A", "--wait=false")
	Kubectl("delete", "deployments,jobs,pods,configmaps,secrets", "--all", "-n", shop, "--wait=false")
}

// applySample applies a sample that a page shows and has no command for, and returns its removal.
func applySample(name string) Removal {
	GinkgoHelper()
	file := "config/samples/" + name + ".yaml"
	Kubectl("apply", "-f", file)
	return Track(Object{Unstructured: Parse(readFile(file))[0]})
}

// removal refers to one that a command of the page made.
func removal(kind, namespace, name string) Removal {
	GinkgoHelper()
	return Track(Existing("cleanup.excise.dev/v1alpha1", kind, namespace, name))
}

// createAs makes an object as a field manager that a page names.
func createAs(manager, namespace, manifest string) Object {
	GinkgoHelper()
	o := Object{Unstructured: Parse(manifest)[0]}
	o.SetNamespace(namespace)
	Eventually(func() error { return Admin.Create(Ctx, o.Unstructured, client.FieldOwner(manager)) }).Should(Succeed())
	return o
}

// failedPod makes a Pod in shop that has failed, with the label app=batch.
func failedPod(name string) Object {
	GinkgoHelper()
	pod := Pod(shop, name).Patch(`{metadata: {labels: {app: batch}}}`)
	Expect(Admin.Status().Patch(Ctx, pod.Unstructured, client.RawPatch("application/merge-patch+json", []byte(`{"status":{"phase":"Failed"}}`)))).To(Succeed())
	return pod
}

// stuckStaging deletes the namespace staging after fill has put objects into it, and waits until it is stuck on them.
func stuckStaging(fill func()) Object {
	GinkgoHelper()
	staging := Create("", `{apiVersion: v1, kind: Namespace, metadata: {name: staging}}`)
	fill()
	staging.Delete()
	Kubectl("wait", "--for=condition=NamespaceFinalizersRemaining", "--timeout=90s", "namespace/staging")
	return staging
}

// backdate makes an object older, in its creation, its writes and its deletion if it has one. The API server lets nobody set
// those times, so this writes to etcd.
func backdate(o Object, by time.Duration) Object {
	GinkgoHelper()
	stored := o.Now()
	stored.SetCreationTimestamp(metav1.NewTime(stored.GetCreationTimestamp().Add(-by)))
	if deleted := stored.GetDeletionTimestamp(); deleted != nil {
		stored.SetDeletionTimestamp(new(metav1.NewTime(deleted.Add(-by))))
	}
	writes := stored.GetManagedFields()
	for i := range writes {
		writes[i].Time = new(metav1.NewTime(writes[i].Time.Add(-by)))
	}
	stored.SetManagedFields(writes)
	stored.SetResourceVersion("")
	value, err := stored.MarshalJSON()
	Expect(err).NotTo(HaveOccurred())
	body, err := json.Marshal(map[string][]byte{"key": []byte(etcdKey(stored)), "value": value})
	Expect(err).NotTo(HaveOccurred())
	reply, err := http.Post(Cluster.EtcdURL+"/v3/kv/put", "application/json", bytes.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	defer reply.Body.Close()
	Expect(reply).To(HaveHTTPStatus(http.StatusOK))
	Expect(o.Now().GetCreationTimestamp()).To(Equal(stored.GetCreationTimestamp()))
	return o
}

// etcdKey holds for custom resources, and for the core kinds that the pages use.
func etcdKey(o *unstructured.Unstructured) string {
	GinkgoHelper()
	mapping, err := Admin.RESTMapper().RESTMapping(o.GroupVersionKind().GroupKind())
	Expect(err).NotTo(HaveOccurred())
	return path.Join("/registry", mapping.Resource.Group, mapping.Resource.Resource, o.GetNamespace(), o.GetName())
}

// keysOf returns the keys that a Secret or ConfigMap has now.
func keysOf(o Object) map[string]string {
	GinkgoHelper()
	data, _, err := unstructured.NestedStringMap(o.Now().Object, "data")
	Expect(err).NotTo(HaveOccurred())
	return data
}

func beGone() OmegaMatcher { return HaveField("Exists()", false) }
