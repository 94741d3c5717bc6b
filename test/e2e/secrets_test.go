package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

// appData reads the Secret called app, which most specs work on.
func appData() map[string][]byte {
	GinkgoHelper()
	var secret corev1.Secret
	Expect(Admin.Get(Ctx, client.ObjectKey{Namespace: ns, Name: "app"}, &secret)).To(Succeed())
	return secret.Data
}

func appKeys() []string { return slices.Collect(maps.Keys(appData())) }

func appLastApplied() string {
	return Existing("v1", "Secret", ns, "app").Now().GetAnnotations()[corev1.LastAppliedConfigAnnotation]
}

var _ = Describe("A SecretKeyRemoval", func() {
	const removeOld = `target: {name: app}, keys: [old]`
	encoded := base64.StdEncoding.EncodeToString([]byte(Marker + "/old"))
	apply := func(manifest string, flags ...string) {
		Pipe(manifest, append([]string{"apply", "-n", ns, "-f", "-"}, flags...)...)
	}

	DescribeTable("removes a key that was dropped from stringData and stayed, and the next apply leaves it out", func(flags ...string) {
		apply(SecretManifest("app", "", "keep", "old"), flags...)
		apply(SecretManifest("app", "", "keep"), flags...)
		Kubectl("patch", "-n", ns, "secret/app", "-p", `{"stringData":{"old":null}}`)
		Expect(appKeys()).To(ConsistOf("keep", "old"))

		result := RemoveKeys(ns, removeOld).Ready("Completed").Only()
		Expect(result.Removed).To(ConsistOf("old"))
		Expect(result.Warnings).To(BeEmpty())
		apply(SecretManifest("app", "", "keep"), flags...)
		Expect(appData()).To(Equal(map[string][]byte{"keep": []byte(Marker + "/keep")}))
	},
		Entry("applied client-side", "--server-side=false"),
		Entry("applied server-side", "--server-side", "--field-manager=sync"),
	)

	It("cuts the key out of the last-applied annotation in the same patch, and keeps the rest's meaning", func() {
		manifest := "---\n{apiVersion: v1, kind: Secret, metadata: {name: app, labels: {%s}}, data: {%s}, stringData: {%s}}"
		apply(fmt.Sprintf(manifest, "a: b", "old: "+encoded+", later: "+encoded, "older: "+Marker+", keep: "+Marker))
		r := RemoveKeys(ns, `target: {name: app}, keys: ["old*"]`)
		Expect(r.Ready("Completed").Only().Warnings).To(haveOneThatMentions("last applied with kubectl lists old"))
		Expect(audit.Requests().By(r).Writes()).To(HaveLen(1))
		Expect(appLastApplied()).To(And(mention(`"keep"`, `"later"`), Not(mention(`"old`))))

		apply(fmt.Sprintf(manifest, "", "", "keep: "+Marker))
		Expect(appKeys()).To(ConsistOf("keep"))
		Expect(Existing("v1", "Secret", ns, "app").Now().GetLabels()).To(BeEmpty())
	})

	It("cleans the annotation where the key is gone already, even on an immutable Secret", func() {
		apply(SecretManifest("app", "", "keep", "old"))
		Existing("v1", "Secret", ns, "app").Patch(`{data: {old: null}, immutable: true}`)
		Expect(appLastApplied()).To(mention(Marker + "/old"))
		RemoveKeys(ns, removeOld).Ready("Completed")
		Expect(appLastApplied()).NotTo(mention(Marker + "/old"))
	})

	It("warns of the copies that it leaves", func() {
		const broken = `{"stringData": {"old": "` + Marker
		Secret(ns, "app", "old", "keep").Patch(`{metadata: {annotations: {%s: %q, plain: "was %s/old", encoded: %s, innocent: hello}}}`,
			corev1.LastAppliedConfigAnnotation, broken, Marker, encoded)
		Expect(RemoveKeys(ns, removeOld).Ready("Completed").Only().Warnings).To(ConsistOf(mention("cannot be parsed"), mention("annotations encoded, plain;")))
		Expect(appLastApplied()).To(Equal(broken))
	})

	It("removes a key that helm upgrade left behind, and warns of the history that restores it", func() {
		chart := WriteChart(`{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {keep: ` + Marker + ` {{ if .Values.old }}, old: ` + Marker + `{{ end }} }}`)
		Helm("install", "shop", chart, "-n", ns, "--set", "old=true")
		Helm("upgrade", "shop", chart, "-n", ns, "--set", "old=false")
		Expect(appKeys()).To(ConsistOf("keep", "old"))
		Expect(RemoveKeys(ns, removeOld).Ready("Completed").Only().Warnings).To(haveOneThatMentions("Helm release shop", "rotate"))
		Expect(appKeys()).To(ConsistOf("keep"))
		Helm("rollback", "shop", "1", "-n", ns)
		Expect(appKeys()).To(ConsistOf("keep", "old"))
	})

	It("handles binary values, a full mebibyte, odd keys and no data at all", func() {
		big := append([]byte(Marker), bytes.Repeat([]byte{0, 0xff, 0xfe, '"'}, (1<<20-100)/4)...)
		Expect(Admin.Create(Ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "app"},
			Data: map[string][]byte{"big": big, ".dockerconfigjson": []byte(Marker), "-": []byte(Marker), "0": []byte(Marker)}})).To(Succeed())
		Secret(ns, "bare")
		Expect(RemoveKeys(ns, `target: {all: true}, keys: [.dockerconfigjson, "-", "0"]`).Ready("Completed").Outcomes()).
			To(Equal(map[string]string{"app": "Removed", "bare": "AlreadyAbsent"}))
		Expect(appData()).To(Equal(map[string][]byte{"big": big}))
		Expect(RemoveKeys(ns, `target: {name: app}, keys: [bgi]`).Ready("NothingToRemove").Message()).To(mention("bgi", "it has big"))
		RemoveKeys(ns, `target: {name: app}, keys: [big]`).Ready("Completed")
		Expect(appData()).To(BeEmpty())
	})

	It("refuses an immutable Secret and says how to replace it", func() {
		secret := Create(ns, "%s", SecretManifest("app", "immutable: true", "keep", "old"))
		r := RemoveKeys(ns, removeOld)
		Expect(r.Stalled("Immutable").Message()).To(mention("immutable", "create a copy"))
		Expect(audit.Requests().By(r).Writes()).To(BeEmpty())
		Expect(secret.Untouched()).To(BeTrue())

		By("taking no credit, even after a restart, when someone replaces it")
		stopOperator()
		startOperator()
		r.Edit("timeout: 6m").Stalled("Immutable")
		secret.Delete()
		Secret(ns, "app", "keep", "old")
		Expect(r.Ready("NothingToRemove").Only().Outcome).To(BeElementOf(v1alpha1.OutcomeReplaced, v1alpha1.OutcomeNotFound))
	})

	DescribeTable("refuses a required key whole, and a pattern spares it", func(secretType string, required ...string) {
		data := map[string]string{"extra": Marker}
		for _, key := range required {
			data[key] = `{"auths": {}, "note": "` + Marker + `"}`
		}
		Expect(Admin.Create(Ctx, &corev1.Secret{Type: corev1.SecretType(secretType), StringData: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: ns, Name: "app", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"},
		}})).To(Succeed())
		Expect(RemoveKeys(ns, `target: {name: app}, keys: [extra, %s]`, strings.Join(required, ",")).Stalled("RequiredByType").Message()).To(mention(secretType, required[0]))
		Expect(appKeys()).To(ContainElement("extra"))
		Expect(RemoveKeys(ns, `target: {name: app}, keys: ["*"]`).Ready("Completed").Message()).To(mention("kept"))
		Expect(appKeys()).To(ConsistOf(required))
	},
		Entry(nil, "kubernetes.io/tls", "tls.crt", "tls.key"),
		Entry(nil, "kubernetes.io/dockerconfigjson", ".dockerconfigjson"),
		Entry(nil, "kubernetes.io/dockercfg", ".dockercfg"),
		Entry(nil, "kubernetes.io/ssh-auth", "ssh-privatekey"),
		Entry(nil, "kubernetes.io/basic-auth", "password", "username"),
		Entry(nil, "kubernetes.io/service-account-token", "ca.crt", "namespace", "token"),
		Entry(nil, "bootstrap.kubernetes.io/token", "token-id", "token-secret"),
	)

	It("takes one of a basic-auth Secret's two keys", func() {
		Create(ns, "%s", SecretManifest("app", "type: kubernetes.io/basic-auth", "username", "password"))
		RemoveKeys(ns, `target: {name: app}, keys: [password]`).Ready("Completed")
		Expect(appKeys()).To(ConsistOf("username"))
	})

	It("with onlyIfEmpty spares a key that has, or just gained, a value", func() {
		secret := Secret(ns, "app", "filled").Patch(`{data: {blank: "", racing: ""}}`)
		gate := NewGate(ns, "secrets")
		r := RemoveKeys(ns, `target: {name: app}, keys: ["*"], onlyIfEmpty: true`)
		gate.Await(1)
		secret.Patch(`{data: {racing: %s}}`, encoded)
		gate.Open()
		Expect(r.Ready("Completed").Only().Removed).To(ConsistOf("blank"))
		Expect(appKeys()).To(ConsistOf("filled", "racing"))
	})

	It("with deleteIfEmpty deletes only a Secret whose last key it took", func() {
		Secret(ns, "last", "old")
		Secret(ns, "more", "old", "keep")
		Secret(ns, "bare")
		status := RemoveKeys(ns, `target: {all: true}, keys: [old], deleteIfEmpty: true`).Ready("Completed")
		Expect(status.Outcomes()).To(Equal(map[string]string{"last": "Deleted", "more": "Removed", "bare": "AlreadyAbsent"}))
		Expect(status.Of("last").Deletion).To(Equal(&v1alpha1.Deletion{Response: "Status", Outcome: "Deleted"}))
		Expect(Kubectl("get", "secrets", "-n", ns, "-o", "name")).To(Equal("secret/bare\nsecret/more\n"))
	})

	It("never deletes a Secret that gained a key meanwhile", func() {
		secret := Secret(ns, "app", "old")
		var once sync.Once
		Webhook("Validating", ns, "secrets", func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
			defer GinkgoRecover()
			if request.Operation == admissionv1.Delete {
				once.Do(func() { secret.Patch(`{data: {new: %s}}`, encoded) })
			}
			return nil
		})
		Expect(RemoveKeys(ns, removeOld+", deleteIfEmpty: true").Ready("Completed").Only().Outcome).To(Equal(v1alpha1.OutcomeRemoved))
		Expect(appKeys()).To(ConsistOf("new"))
	})

	Describe("passes on no message that quotes the Secret", func() {
		BeforeEach(func() {
			apply(SecretManifest("app", "", "keep", "old"))
			Existing("v1", "Secret", ns, "app").Patch(`{metadata: {%s}}`, hold)
		})
		writers := func() []Removal {
			return []Removal{RemoveKeys(ns, removeOld), RemoveFinalizers(ns, `target: {apiVersion: v1, kind: Secret, name: app}, %s`, hold)}
		}

		DescribeTable("from a webhook that denies", func(code int32) {
			hook := Webhook("Validating", ns, "secrets", func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
				quoted := string(request.OldObject.Raw)
				return &admissionv1.AdmissionResponse{Warnings: []string{Marker}, Result: &metav1.Status{Code: code, Message: quoted,
					Details: &metav1.StatusDetails{Name: "app", Causes: []metav1.StatusCause{{Field: Marker, Message: quoted}}}}}
			})
			for _, r := range append(writers(), RemoveResources(ns, `target: {apiVersion: v1, kind: Secret, name: app}`)) {
				Expect(r.Stalled("AdmissionDenied").Message()).To(mention(hook.GetName(), fmt.Sprint("HTTP ", code)))
			}
		}, Entry(nil, int32(403)), Entry(nil, int32(404)), Entry(nil, int32(409)), Entry(nil, int32(422)))

		It("from the server's own validation", func() {
			Webhook("Mutating", ns, "secrets", func(*admissionv1.AdmissionRequest, <-chan struct{}) *admissionv1.AdmissionResponse {
				return &admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
					Patch: []byte(`[{"op": "add", "path": "/metadata/labels", "value": {"a": "` + Marker + ` is no label"}}]`)}
			})
			for _, r := range writers() {
				Expect(r.Stalled("AdmissionDenied").Message()).To(mention("HTTP 422", "field metadata.labels"))
			}
		})

		It("from a policy", func() {
			binding := Policy(ns, "secrets", `'it holds ' + oldObject.data.old`)
			_, err := Cluster.Run("", "kubectl", "label", "-n", ns, "secret/app", "a=b")
			Expect(Leaks(err.Error())).To(BeTrue())
			for _, r := range writers() {
				Expect(r.Stalled("AdmissionDenied").Message()).To(mention("policy " + binding.GetName()))
			}
		})
	})
})
