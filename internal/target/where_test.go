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
		Expect(w.where.full).To(Equal(full))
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
		Expect(w.Evaluate(kube.Pods, []byte(`{"spec":{"on":"true"}}`))).To(And(HaveField("Warning", Not(BeEmpty())), HaveField("Excluded", ContainSubstring("not true or false"))))
	})

	DescribeTable("on a Secret is refused if it could read a value", func(expression string, refused bool) {
		w, err := compileWhere(expression)
		Expect(err).NotTo(HaveOccurred())
		Expect(kube.Failed(w.where.checkSecret(), v1alpha1.ReasonInvalidSpec)).To(Equal(refused))
	},
		Entry(nil, `object.metadata.?annotations["a"].orValue("") != "keep" && object.?type.orValue("") == "Opaque"`, false),
		Entry(nil, `!has(object.data) || has(object.data.a) || "b" in object.data || size(object["data"]) == 1`, false),
		Entry(nil, `object.data.a == ""`, true),
		Entry(nil, `size(object.data.a) == 0`, true),
		Entry(nil, `object.?data.?a.orValue("") == ""`, true),
		Entry(nil, `object["da" + "ta"].a == ""`, true),
		Entry(nil, `object.data in [{"a": ""}]`, true),
		Entry(nil, `[object].all(o, o.data.a == "")`, true),
		Entry(nil, `.object.data == {"a": ""}`, true),
		Entry(nil, `has(object.stringData)`, true),
		Entry(nil, `object.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"].contains("a")`, true),
		Entry(nil, `"kubectl.kubernetes.io/last-applied-configuration" in object.metadata.annotations`, false),
	)

	DescribeTable("quotes no annotation of a Secret in an error", func(expression, message string) {
		w, err := compileWhere(expression)
		Expect(err).NotTo(HaveOccurred())
		verdict := w.Evaluate(kube.Secrets, []byte(`{"metadata":{"labels":{},"annotations":{"copy":"hunter2","objectset.rio.cattle.io/applied":"hunter3"}}}`))
		Expect(verdict.Excluded).To(And(ContainSubstring(message), Not(ContainSubstring("hunter2"))))
	},
		Entry(nil, `object.metadata.labels[object.metadata.annotations.copy] == ""`, "withheld"),
		Entry(nil, `timestamp(object.metadata.annotations.copy) > timestamp(0)`, "withheld"),
		Entry(nil, `object.metadata.annotations.exists(name, object.metadata.annotations[name] == "hunter3")`, "withheld"),
		Entry(nil, `object.metadata.annotations.absent == ""`, "no such key: absent"),
	)
})

func compileWhere(expression string) (*predicate, error) {
	return compilePredicate(v1alpha1.Selection{Where: expression})
}
