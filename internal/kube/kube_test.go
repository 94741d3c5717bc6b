package kube

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

func TestKube(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Kube")
}

var _ = Describe("A Secret that has been read", func() {
	const value = "hunter2-and-then-some"
	It("keeps its shape and none of its values or annotations, at any detail", func() {
		body, err := json.Marshal(corev1.Secret{Data: map[string][]byte{"key": []byte(value), "flag": []byte("a"), "blank": nil},
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
				"copy": "it is " + value, corev1.LastAppliedConfigAnnotation: `{"stringData":{"gone":"` + value + `"}}`,
			}}})
		Expect(err).NotTo(HaveOccurred())
		var o *Object
		for _, detail := range []Detail{{}, {Body: true}, {Full: true}, {Full: true, Body: true}} {
			o, err = decode(Secrets, detail, Encoded{Bytes: body})
			Expect(err).NotTo(HaveOccurred())
			Expect(fmt.Sprintf("%+v %+v %s", o, o.Secret, o.Body)).NotTo(Or(ContainSubstring(value), ContainSubstring(base64.StdEncoding.EncodeToString([]byte(value)))))
		}
		Expect(o.Secret.Keys).To(Equal([]SecretKey{
			{Name: "blank", InData: true, Empty: true}, {Name: "flag", InData: true},
			{Name: "gone", Applied: true, CopiedIn: []string{"copy"}}, {Name: "key", InData: true, CopiedIn: []string{"copy"}},
		}))
	})

	It("is not quoted when it cannot be decoded", func() {
		_, err := decode(Secrets, Detail{Full: true}, Encoded{Bytes: []byte(`{"metadata":{"creationTimestamp":"` + value + `"}}`)})
		Expect(err).To(BeIdenticalTo(errUndecodable))
	})
})

var _ = DescribeTable("The reply to a DELETE", func(body string, response v1alpha1.Response, outcome v1alpha1.Outcome, confirmed bool) {
	Expect(DecodeDeleteReply(Jobs, &Object{UID: "u"}, Encoded{Bytes: []byte(body)})).To(Equal(DeleteReply{v1alpha1.Deletion{Response: response, Outcome: outcome}, confirmed}))
},
	Entry("that names the uid is proof", `{"apiVersion":"v1","kind":"Status","details":{"uid":"u"}}`, v1alpha1.ResponseStatus, v1alpha1.OutcomeDeleted, true),
	Entry("that names none is not", `{"apiVersion":"v1","kind":"Status"}`, v1alpha1.ResponseStatus, v1alpha1.OutcomeDeleted, false),
	Entry("that only accepts", `{"apiVersion":"v1","kind":"Status","code":202,"details":{"uid":"u"}}`, v1alpha1.ResponseStatus, v1alpha1.OutcomeTerminating, false),
	Entry("that is a whole custom object of kind Status",
		`{"apiVersion":"a.example.com/v1","kind":"Status","status":"Success","details":{"uid":"u"},"metadata":{"finalizers":["a/b"],"deletionTimestamp":"2026-01-01T00:00:00Z"}}`,
		v1alpha1.ResponseObject, v1alpha1.OutcomeTerminating, false),
	Entry("that is a whole Job, whose status is an object", `{"apiVersion":"batch/v1","kind":"Job","status":{"active":1}}`, v1alpha1.ResponseObject, v1alpha1.OutcomeDeleted, false),
)

// FuzzDeleteReply checks that only a real Status is ever taken for proof, and that no error quotes the body.
func FuzzDeleteReply(f *testing.F) {
	f.Add([]byte(`{"apiVersion":"v1","kind":"Status","details":{"uid":"u"}}`))
	f.Add([]byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"managedFields":[{"fieldsV1":{"f:metadata":{"f:finalizers":{"v:\"a\"":{}}}}}]}}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, body []byte) {
		g := NewWithT(t)
		reply, err := DecodeDeleteReply(Secrets, &Object{UID: "u"}, Encoded{Bytes: body})
		if err != nil {
			g.Expect(err).To(BeIdenticalTo(errUndecodable))
			return
		}
		g.Expect(reply.Outcome).To(BeElementOf(v1alpha1.OutcomeDeleted, v1alpha1.OutcomeTerminating))
		if reply.Confirmed {
			var fields map[string]json.RawMessage
			g.Expect(json.Unmarshal(body, &fields)).To(Succeed())
			g.Expect(fields).To(HaveKey("details"))
			g.Expect(reply.Deletion).To(Equal(v1alpha1.Deletion{Response: v1alpha1.ResponseStatus, Outcome: v1alpha1.OutcomeDeleted}))
		}
	})
}
