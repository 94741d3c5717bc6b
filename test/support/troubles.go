package support

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// OwnerRing makes ConfigMaps that own each other and were deleted in the foreground, so that each waits for the next.
func OwnerRing(namespace string, names ...string) []Object {
	GinkgoHelper()
	var ring []Object
	for _, name := range names { // The garbage collector breaks a ring that has a live member.
		ring = append(ring, ConfigMap(namespace, name, "finalizers: [ring.example.com/hold]").Delete())
	}
	for i, o := range ring {
		owner := ring[(i+1)%len(ring)]
		o.Patch(`{metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s, blockOwnerDeletion: true}]}}`, owner.GetName(), owner.GetUID())
	}
	for _, o := range ring {
		o.Delete(client.PropagationPolicy(metav1.DeletePropagationForeground))
	}
	for _, o := range ring {
		o.Patch(`{metadata: {finalizers: [foregroundDeletion]}}`)
	}
	return ring
}

// StoredVersionGone makes a Loom named old that is stored in a version which its CRD then loses. It returns the CRD,
// and a function that gives the version back.
func StoredVersionGone(namespace string) (Object, func()) {
	GinkgoHelper()
	crd, group := CRD("Loom")
	Create(namespace, `{apiVersion: %s/v1, kind: Loom, metadata: {name: old}}`, group)
	const version = `{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}`
	restore := func() { crd.Patch(`{spec: {versions: [`+version+`, `+version+`]}}`, "v1", false, "v2", true) }
	restore()
	Kubectl("patch", "crd", crd.GetName(), "--subresource=status", "--type=merge", "-p", `{"status":{"storedVersions":["v2"]}}`)
	crd.Patch(`{spec: {versions: [`+version+`]}}`, "v2", true)
	DeferCleanup(restore)
	Eventually(func() error {
		return Cluster.Clientset.RESTClient().Get().AbsPath("/apis", group, "v2/namespaces", namespace, "looms/old").Do(Ctx).Error()
	}).Should(MatchError(ContainSubstring("invalid group/version")))
	return crd, restore
}

// UndecryptableSecret stores a Secret under an encryption key that the server does not have, until the test ends.
func UndecryptableSecret(namespace, name string) {
	GinkgoHelper()
	etcd := func(operation string, value []byte) {
		body, err := json.Marshal(map[string][]byte{"key": fmt.Appendf(nil, "/registry/secrets/%s/%s", namespace, name), "value": value})
		Expect(err).NotTo(HaveOccurred())
		reply, err := http.Post(Cluster.EtcdURL+"/v3/kv/"+operation, "application/json", bytes.NewReader(body))
		Expect(err).NotTo(HaveOccurred())
		defer reply.Body.Close()
		Expect(reply).To(HaveHTTPStatus(http.StatusOK))
	}
	list := func() error {
		_, err := Cluster.Clientset.CoreV1().Secrets(namespace).List(Ctx, metav1.ListOptions{Limit: 100})
		return err
	}
	etcd("put", []byte("k8s:enc:aescbc:v1:lost:0123456789abcdef"))
	DeferCleanup(func() {
		etcd("deleterange", nil)
		Eventually(func() error { // Only the server's cache answers this, once it has recovered.
			_, err := Cluster.Clientset.CoreV1().Secrets(namespace).List(Ctx, metav1.ListOptions{ResourceVersion: "0"})
			return err
		}).Should(Succeed())
	})
	Eventually(list).ShouldNot(Succeed())
}

// DeleteBehindSlowPod deletes a namespace whose controller then goes to sleep for a Pod with a long grace period,
// which it returns.
func DeleteBehindSlowPod(namespace string) Object {
	GinkgoHelper()
	pod := Pod(namespace, "slow", "nodeName: away", "terminationGracePeriodSeconds: 3600")
	// With these conditions in place the controller has none to write, which would wake it once more.
	Kubectl("patch", "namespace", namespace, "--subresource=status", "--type=merge", "-p", untab(`status: {conditions: [
		{type: NamespaceDeletionDiscoveryFailure, status: "False", reason: ResourcesDiscovered, message: All resources successfully discovered},
		{type: NamespaceDeletionGroupVersionParsingFailure, status: "False", reason: ParsedGroupVersions, message: All legacy kube types successfully parsed},
		{type: NamespaceDeletionContentFailure, status: "False", reason: ContentDeleted, message: "All content successfully deleted, may be waiting on finalization"},
		{type: NamespaceContentRemaining, status: "False", reason: ContentRemoved, message: All content successfully removed},
		{type: NamespaceFinalizersRemaining, status: "False", reason: ContentHasNoFinalizers, message: All content-preserving finalizers finished}]}`))
	Namespace(namespace).Delete()
	Eventually(func() *metav1.Time { return pod.Now().GetDeletionTimestamp() }).ShouldNot(BeNil())
	return pod
}
