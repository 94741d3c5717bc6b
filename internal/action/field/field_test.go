package field

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
)

func TestField(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Field")
}

var _ = Describe("The plan of a FieldRemoval", func() {
	plan := func(spec v1alpha1.FieldRemovalSpec, shape kube.FieldShape) action.Change {
		return New(spec).Plan(&action.Subject{Resource: &kube.ConfigMaps, Object: &kube.Object{Shape: &shape}})
	}

	It("spares by pattern only what lies under Kubernetes' own domains", func() {
		c := plan(v1alpha1.FieldRemovalSpec{Annotations: []string{"*", "a.k8s.io/named"}}, kube.FieldShape{
			Annotations: []string{"a.k8s.io/named", "app.kubernetes.io/name", "K8s.io/x", "cluster.x-k8s.io/x", "example.com/k8s.io"},
		})
		Expect(c.Effects()).To(ConsistOf("annotation:a.k8s.io/named", "annotation:cluster.x-k8s.io/x", "annotation:example.com/k8s.io"))
		Expect(c.Kept).To(ContainSubstring("annotation:K8s.io/x, annotation:app.kubernetes.io/name"))
	})

	It("takes a key that stands only in the last-applied annotation, also of an immutable ConfigMap", func() {
		key := kube.Field{Type: kube.KeyField, Name: "old"}
		spec := v1alpha1.FieldRemovalSpec{ConfigMapKeys: []string{"old"}}
		shape := kube.FieldShape{Immutable: true, Applied: []kube.Field{key}, Annotations: []string{lastApplied.Name}}
		Expect(plan(spec, shape).Steps).To(ConsistOf(And(HaveField("AppliedFields", ConsistOf(key)), HaveField("Refusal", BeNil()))))

		spec.Annotations = []string{lastApplied.Name}
		Expect(plan(spec, shape).Steps).To(ConsistOf(HaveField("AppliedFields", BeEmpty())), "the annotation goes whole")
	})

	It("refuses more fields than one patch can take", func() {
		var keys []string
		for i := range 100_000 {
			keys = append(keys, fmt.Sprint(i))
		}
		spec := v1alpha1.FieldRemovalSpec{ConfigMapKeys: []string{"*"}}
		Expect(plan(spec, kube.FieldShape{Data: keys[:maxTaking]}).Effects()).To(HaveLen(maxTaking))
		Expect(plan(spec, kube.FieldShape{Data: keys}).Steps).To(ConsistOf(HaveField("Refusal", MatchError(ContainSubstring("100000 of its fields match")))))
	})
})
