package target

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

func TestTarget(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Target")
}

var _ = Describe("target.where", func() {
	DescribeTable("asks for whole objects only when it reads beyond metadata", func(expression string, full bool) {
		w, err := compileWhere(expression)
		Expect(err).NotTo(HaveOccurred())
		Expect(w.detail.Full).To(Equal(full))
	},
		Entry(nil, `object.metadata.name.startsWith("a") && has(object.metadata.labels)`, false),
		Entry(nil, `object.metadata.name == "a" || object.status.phase == "Failed"`, true),
		Entry(nil, `has(object.spec)`, true),
		Entry(nil, `object["spec"].a == 1`, true),
		Entry(nil, `[object].all(o, has(o.spec))`, true),
	)

	DescribeTable("is InvalidSpec", func(expression, message string) {
		_, err := compileWhere(expression)
		Expect(kube.Failed(err, v1alpha1.ReasonInvalidSpec)).To(BeTrue())
		Expect(err).To(MatchError(ContainSubstring(message)))
	},
		Entry(nil, "true &&\n  self.a", "2:3"),
		Entry(nil, `"text"`, "true or false"),
		Entry(nil, `"aaa".replace("", "aaa") != ""`, "replace()"),
		Entry(nil, "[[1]]"+strings.Repeat(".map(l, l + l)", 30)+".all(l, 2 in l)", "at most 8 times"),
	)

	It("selects nothing for which it gives other than true", func() {
		w, err := compileWhere(`object.spec.on`)
		Expect(err).NotTo(HaveOccurred())
		holds, err := w.holds(kube.Pods, &kube.Object{Body: []byte(`{"spec":{"on":"true"}}`)})
		Expect(holds).To(BeFalse())
		Expect(err).To(MatchError(ContainSubstring("not true or false")))
	})
})
