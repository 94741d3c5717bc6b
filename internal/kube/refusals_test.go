package kube

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

// The servers that the suites run cannot give all of these answers. The words are those of k8s.io/apiserver.
var _ = DescribeTable("A refusal", func(account Account, code int, message string, reason v1alpha1.Reason, says string) {
	client := &Client{account: account}
	err := client.explain(request{method: http.MethodPatch, verb: "patch", resource: Secrets, namespace: "shop", name: "db"},
		&apierrors.StatusError{ErrStatus: metav1.Status{Code: int32(code), Message: message}}, false)
	failure := FailureOf(err)
	Expect(failure.Reason).To(Equal(reason))
	Expect(fmt.Sprint(failure.Message, failure.Blockers)).To(And(MatchRegexp(says), Not(ContainSubstring("hunter2"))))
},
	Entry("by a mutating policy names it and its binding", cleaner, 403, `policy 'stamp' with binding 'all' denied request: hunter2`,
		v1alpha1.ReasonAdmissionDenied, `MutatingAdmissionPolicyBinding all.*\{MutatingAdmissionPolicy stamp `),
	Entry("by a mutating policy that does not compile", cleaner, 403, `policy "stamp" denied request: hunter2`,
		v1alpha1.ReasonAdmissionDenied, `\{MutatingAdmissionPolicy stamp `),
	Entry("of constrained impersonation on discovery", cleaner, 403, `forbidden: User "op" cannot impersonate-on:serviceaccount:get path "/api"`,
		v1alpha1.ReasonNotAllowed, `grant it the verb impersonate-on:serviceaccount:get`),
	Entry("of --as", Account{}, 403, `users "bob" is forbidden: User "ann" cannot impersonate resource "users" in API group ""`,
		v1alpha1.ReasonNotAllowed, `ann may not impersonate the user or group of --as`),
	Entry("for a user", Account{}, 403, `secrets "db" is forbidden: User "ann" cannot patch resource "secrets"`,
		v1alpha1.ReasonForbidden, `your account \(ann\) may not patch secrets in namespace shop; ask for that right`),
	Entry("for the shared editor", Account{Namespace: "excise-system", Name: "excise-editor", ConfinedTo: "shop"}, 403,
		`secrets "db" is forbidden: User "e" cannot patch resource "secrets"`, v1alpha1.ReasonForbidden, `edit role; move the removal`),
	Entry("to decrypt, on a server that can delete corrupt objects", cleaner, 500,
		`StorageError: corrupt object, Code: 7, Key: /registry/secrets/shop/old, ResourceVersion: 0, AdditionalErrorMsg: no matching prefix found`,
		v1alpha1.ReasonUnreadable, `\{Secret old shop it can no longer be decrypted`),
	Entry("by a KMS plugin that is down may pass", cleaner, 500, `Internal error occurred: failed to decrypt DEK, error: rpc error: code = Unavailable`,
		v1alpha1.ReasonAPIUnavailable, `could not patch`),
	Entry("by etcd's client, of a large object", cleaner, 500, `rpc error: code = ResourceExhausted desc = trying to send message larger than max`,
		v1alpha1.ReasonTooLarge, `\{Secret db shop it is too large`),
)

var cleaner = Account{Namespace: "shop", Name: "cleaner"}

var _ = It("takes only names from what a namespace's controller reports", func() {
	failures := Reported(`Failed to delete all resource types, 3 remaining: admission webhook "a.example.com" denied the request: hunter2, hunter2, `+
		`secrets "db" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'all' denied request: hunter2, unexpected items still remain`, nil)
	Expect(failures).To(HaveExactElements(HaveField("Blockers", ConsistOf(HaveField("Name", "a.example.com"))), HaveField("Binding", "all")))
	Expect(fmt.Sprintf("%+v %+v", *failures[0], *failures[1])).NotTo(ContainSubstring("hunter2"))
})

var _ = It("unpacks no more than a bound of a Secret's annotations", func() {
	pack := func(text string) string {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		Expect(writer.Write([]byte(text))).To(Equal(len(text)))
		Expect(writer.Close()).To(Succeed())
		return base64.StdEncoding.EncodeToString(packed.Bytes())
	}
	shape := shapeOf(&corev1.Secret{Data: map[string][]byte{"key": []byte("hunter2")}, ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		"near": pack("hunter2"), "too-far": pack(strings.Repeat(" ", maxUnpacked) + "hunter2"),
	}}})
	Expect(shape.Keys[0].CopiedIn).To(ConsistOf("near"))
})
