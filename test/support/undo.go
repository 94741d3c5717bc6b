package support

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// SecretsLabelled returns the Secrets of a namespace that have a label.
func SecretsLabelled(namespace, label string) []corev1.Secret {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(Admin.List(Ctx, &list, client.InNamespace(namespace), client.HasLabels{label})).To(Succeed())
	return list.Items
}

// Essence returns an object as YAML, without its status and what the server gives each new object.
func Essence(o *unstructured.Unstructured) string {
	GinkgoHelper()
	Expect(o).NotTo(BeNil(), "the object does not exist")
	o = o.DeepCopy()
	delete(o.Object, "status")
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	text, err := yaml.Marshal(o.Object)
	Expect(err).NotTo(HaveOccurred())
	return string(text)
}
