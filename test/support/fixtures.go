package support

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Unique returns a name that no other test has.
func Unique(prefix string) string { return prefix + "-" + rand.String(6) }

// NewNamespace makes a namespace with the given "key: value" labels, and waits for what Kubernetes puts into it.
func NewNamespace(labels ...string) string {
	GinkgoHelper()
	name := Unique("t")
	Create("", `{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}`, name, strings.Join(labels, ","))
	Eventually(func() bool {
		return Existing("v1", "ServiceAccount", name, "default").Exists() && Existing("v1", "ConfigMap", name, "kube-root-ca.crt").Exists()
	}).WithPolling(10 * time.Millisecond).Should(BeTrue())
	return name
}

// Namespace refers to a namespace.
func Namespace(name string) Object { return Existing("v1", "Namespace", "", name) }

// ConfigMap makes a ConfigMap with more metadata, such as "finalizers: [a.example.com/b]".
func ConfigMap(namespace, name string, metadata ...string) Object {
	GinkgoHelper()
	return Create(namespace, `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s}}`, name, strings.Join(metadata, ","))
}

// Container is the least that a Pod spec needs.
const Container = `containers: [{name: main, image: registry.example.com/app:1}]`

// Pod makes a Pod with more spec.
func Pod(namespace, name string, spec ...string) Object {
	GinkgoHelper()
	return Create(namespace, `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s, %s}}`, name, Container, strings.Join(spec, ","))
}

// DebuggedPod makes a Pod with an ephemeral container that has more fields.
func DebuggedPod(namespace, name, fields string) {
	GinkgoHelper()
	patch, err := yaml.YAMLToJSON([]byte("spec: {ephemeralContainers: [{name: debug, image: app, " + fields + "}]}"))
	Expect(err).NotTo(HaveOccurred())
	Expect(Admin.SubResource("ephemeralcontainers").Patch(Ctx, Pod(namespace, name).Unstructured, client.RawPatch(types.StrategicMergePatchType, patch))).To(Succeed())
}

// Held is the finalizer of the ConfigMaps that Many makes.
const Held = "bulk.example.com/hold"

// Many makes ConfigMaps cm-0000 and so on, labelled bulk=yes and held by a finalizer.
func Many(namespace string, n int) {
	GinkgoHelper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			return Admin.Create(Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: fmt.Sprintf("cm-%04d", i), Labels: map[string]string{"bulk": "yes"}, Finalizers: []string{Held},
			}})
		})
	}
	Expect(group.Wait()).To(Succeed())
}

// StillHeld counts the ConfigMaps of a namespace that have a finalizer.
func StillHeld(namespace string) (n int) {
	GinkgoHelper()
	var list corev1.ConfigMapList
	Expect(Admin.List(Ctx, &list, client.InNamespace(namespace))).To(Succeed())
	for _, item := range list.Items {
		n += min(len(item.Finalizers), 1)
	}
	return n
}

// CRD installs a namespaced kind, stored as v1, in a group of its own, and returns the CRD and the group.
func CRD(kind string, moreVersions ...string) (Object, string) {
	GinkgoHelper()
	group := Unique("g") + ".example.com"
	return CRDIn(group, kind, moreVersions...), group
}

// CRDIn installs a namespaced kind in a given group. Its plural is its name in lower case with "s" added.
func CRDIn(group, kind string, moreVersions ...string) Object {
	GinkgoHelper()
	var versions []string
	for _, name := range append([]string{"v1"}, moreVersions...) {
		versions = append(versions, fmt.Sprintf(`{name: %s, served: true, storage: %t,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`, name, name == "v1"))
	}
	plural := strings.ToLower(kind) + "s"
	crd := Create("", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
		spec: {group: %[2]s, scope: Namespaced, names: {kind: %s, plural: %[1]s}, versions: [%[4]s]}}`, plural, group, kind, strings.Join(versions, ","))
	Eventually(func() error {
		_, err := Cluster.Clientset.Discovery().ServerResourcesForGroupVersion(group + "/v1")
		return err
	}).Should(Succeed())
	return crd
}

// Account makes a ServiceAccount with these RBAC rules in its namespace, and returns its Role.
func Account(namespace, name string, rules ...string) Object {
	GinkgoHelper()
	Create(namespace, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}`, name)
	return Grant(namespace, fmt.Sprintf(`{kind: ServiceAccount, namespace: %s, name: %s}`, namespace, name), rules...)
}

// Grant gives a subject RBAC rules in a namespace or, with none, everywhere. It returns the role.
func Grant(namespace, subject string, rules ...string) Object {
	GinkgoHelper()
	kind := "Role"
	if namespace == "" {
		kind = "ClusterRole"
	}
	role := Create(namespace, `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %s}, rules: [%s]}`,
		kind, Unique("role"), strings.Join(rules, ","))
	Create(namespace, `{apiVersion: rbac.authorization.k8s.io/v1, kind: %sBinding, metadata: {name: %s}, subjects: [%s],
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]s}}`, kind, role.GetName(), subject)
	return role
}

// UnavailableAPI registers an aggregated API without a server, and gets a namespace stuck on it.
func UnavailableAPI(namespace string) Object {
	GinkgoHelper()
	service := Create("", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s.example.com}, spec: {group: %[1]s.example.com,
		version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: %[1]s, name: absent}}}`, namespace)
	Kubectl("wait", "--for=condition=Available=False", "apiservice/"+service.GetName())
	Namespace(namespace).Delete()
	Kubectl("wait", "--for=condition=NamespaceDeletionDiscoveryFailure", "namespace/"+namespace, "--timeout=90s")
	return service
}
