package integration

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "excise.dev/excise/test/support"
)

// These hold docs/secretkeyremoval.md to what the server does. The claims about Helm are in the end-to-end suite.
var _ = Describe("The API server, for a Secret's key,", func() {
	data := func() map[string][]byte {
		secret, err := Cluster.Clientset.CoreV1().Secrets(ns).Get(Ctx, "app", metav1.GetOptions{})
		Expect(err).NotTo(HaveOccurred())
		return secret.Data
	}
	apply := func(manifest string, flags ...string) {
		Pipe(manifest, append([]string{"apply", "-n", ns, "-f", "-"}, flags...)...)
	}
	remove := func(key string) error {
		_, err := Cluster.Run("", "kubectl", "patch", "-n", ns, "secret/app", "--type=json", "-p", `[{"op":"remove","path":"/data/`+key+`"}]`)
		return err
	}
	both, one := SecretManifest("app", "", "keep", "old"), SecretManifest("app", "", "keep")

	It("keeps it after a null in stringData", func() {
		Secret(ns, "app", "old").Patch(`{stringData: {old: null}}`)
		Expect(data()).To(HaveKey("old"))
	})

	It("keeps it when a client-side apply drops it from stringData", func() {
		apply(both)
		apply(one)
		Expect(data()).To(HaveKey("old"))
	})

	It("keeps it, with no owner, when a server-side apply drops it from stringData", func() {
		apply(both, "--server-side")
		apply(one, "--server-side")
		Expect(data()).To(HaveKey("old"))
		Expect(Kubectl("get", "-n", ns, "secret/app", "-o", "jsonpath={.metadata.managedFields}")).NotTo(ContainSubstring("f:old"))
	})

	It("keeps it when another manager applies without it, and only empties it for a forced null", func() {
		apply(both, "--server-side")
		apply(one, "--server-side", "--field-manager=other", "--force-conflicts")
		Expect(data()).To(HaveKeyWithValue("old", Not(BeEmpty())))
		apply("---\n{apiVersion: v1, kind: Secret, metadata: {name: app}, data: {old: null}}", "--server-side", "--field-manager=other", "--force-conflicts")
		Expect(data()).To(HaveKeyWithValue("old", BeEmpty()))
	})

	It("removes it for a JSON Patch, but leaves its value in the annotation, which a metadata-only read carries", func() {
		apply(both)
		Expect(remove("old")).To(Succeed())
		Expect(data()).NotTo(HaveKey("old"))
		body, err := Cluster.Clientset.CoreV1().RESTClient().Get().Namespace(ns).Resource("secrets").Name("app").
			SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").DoRaw(Ctx)
		Expect(string(body), err).To(And(ContainSubstring("PartialObjectMetadata"), ContainSubstring(Marker+"/old")))
	})

	It("puts it back when a manifest that lists it is applied again", func() {
		apply(both)
		Expect(remove("old")).To(Succeed())
		apply(both)
		Expect(data()).To(HaveKey("old"))
	})

	It("refuses to remove it from an immutable Secret", func() {
		apply(SecretManifest("app", "immutable: true", "old"))
		Expect(remove("old")).To(MatchError(ContainSubstring("immutable")))
	})

	It("refuses to remove it where the type requires it", func() {
		apply(SecretManifest("app", "type: kubernetes.io/tls", "tls.crt", "tls.key"))
		Expect(remove("tls.key")).To(MatchError(ContainSubstring("Required value")))
	})

	It("can quote the values in an error", func() {
		Secret(ns, "app", "old")
		_, err := Cluster.Run("", "kubectl", "patch", "-n", ns, "secret/app", "--type=json", "-p", `[{"op":"add","path":"/data/bad","value":"!"}]`)
		Expect(err).To(WithTransform(func(err error) bool { return Leaks(err.Error()) }, BeTrue()))
	})
})
