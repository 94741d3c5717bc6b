package backup

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// This file has what a restore must know of particular kinds.

// order has kinds before those that need them. Any other comes at "*". What can refuse or hold up requests while its
// server is missing comes last.
var order = [][]string{
	{"customresourcedefinitions.apiextensions.k8s.io", "namespaces"},
	{
		"serviceaccounts", "configmaps", "persistentvolumes", "limitranges", "storageclasses.storage.k8s.io", "priorityclasses.scheduling.k8s.io",
		"runtimeclasses.node.k8s.io", "roles.rbac.authorization.k8s.io", "clusterroles.rbac.authorization.k8s.io", "networkpolicies.networking.k8s.io",
	},
	{"secrets", "persistentvolumeclaims", "services", "rolebindings.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io"},
	{"*"},
	{
		"resourcequotas", "apiservices.apiregistration.k8s.io", "validatingadmissionpolicybindings.admissionregistration.k8s.io",
		"validatingwebhookconfigurations.admissionregistration.k8s.io", "mutatingwebhookconfigurations.admissionregistration.k8s.io",
	},
}

// rank is the first wave of a kind. The waves between two ranks are for dependents.
func rank(r kube.Resource) int {
	at := func(name string) int {
		return slices.IndexFunc(order, func(kinds []string) bool { return slices.Contains(kinds, name) }) + 1
	}
	return 1000 * cmp.Or(at(r.GroupResource().String()), at("*"))
}

func compareTargets(a, b v1alpha1.ObjectReference) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// makers has the controllers that make a kind from their own spec. To create such an object too would race with them.
var makers = map[string][]string{
	"pods":                            {"replicasets.apps", "daemonsets.apps", "statefulsets.apps", "jobs.batch", "replicationcontrollers"},
	"replicasets.apps":                {"deployments.apps"},
	"controllerrevisions.apps":        {"daemonsets.apps", "statefulsets.apps"},
	"jobs.batch":                      {"cronjobs.batch"},
	"endpointslices.discovery.k8s.io": {"services", "endpoints"},
}

// madeBy names what makes the item again without a restore, or returns "".
func (a *attempt) madeBy() string {
	if a.whole == nil {
		return ""
	}
	kind, target := a.resource().GroupResource().String(), a.entry.Target
	if ref := metav1.GetControllerOf(a.whole); ref != nil {
		if owner := a.byUID[ref.UID]; owner != nil && owner.whole != nil && slices.Contains(makers[kind], owner.resource().GroupResource().String()) {
			return "its " + owner.Target.Kind
		}
	}
	service := a.byKey[key(kube.Services.Ref(&kube.Object{Namespace: target.Namespace, Name: target.Name}))]
	switch {
	case kind == "configmaps" && a.Content && target.Name == "kube-root-ca.crt":
		return "Kubernetes"
	case kind == "endpoints" && service != nil && service.whole != nil && len(fieldsIn(service.whole, "spec.selector", false)) > 0:
		return "its Service"
	default:
		return ""
	}
}

func remove(o *unstructured.Unstructured, in string, keys ...string) {
	for _, k := range keys {
		unstructured.RemoveNestedField(o.Object, append(strings.Split(in, "."), k)...)
	}
}

// fresh returns an object without what belonged to its old life. Its status stays: the server drops it, unless the
// kind has no status subresource.
func fresh(r kube.Resource, stored *unstructured.Unstructured) *unstructured.Unstructured {
	o := stored.DeepCopy()
	remove(o, "metadata", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink", "managedFields")
	unmark(o)
	// A delete adds these.
	if held := slices.DeleteFunc(o.GetFinalizers(), func(name string) bool {
		return name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents || name == "customresourcecleanup.apiextensions.k8s.io"
	}); held != nil {
		o.SetFinalizers(held)
	}
	switch {
	case r.Is(kube.Jobs):
		if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); !manual {
			if template, _, _ := unstructured.NestedStringMap(o.Object, "spec", "template", "metadata", "labels"); maps.Equal(template, o.GetLabels()) {
				remove(o, "metadata", "labels") // A Job without labels gets its template's.
			}
			// The server derives these from the uid, and refuses those of another.
			for _, labels := range []string{"metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"} {
				remove(o, labels, batchv1.ControllerUidLabel, "controller-uid")
			}
		}
		if jobFinished(stored) {
			_ = unstructured.SetNestedField(o.Object, true, "spec", "suspend")
		}
	case r.Is(kube.Pods):
		remove(o, "spec", "ephemeralContainers")
		// The scheduler's binding has no field manager, so a node that has one was chosen by the Pod's author.
		if !slices.ContainsFunc(stored.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
			return e.FieldsV1 != nil && strings.Contains(string(e.FieldsV1.GetRawBytes()), `"f:nodeName"`)
		}) {
			remove(o, "spec", "nodeName")
		}
	case r.Is(kube.Claims):
		remove(o, "metadata.annotations", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node")
	case r.Is(kube.Volumes):
		remove(o, "spec.claimRef", "uid", "resourceVersion")
	case r.Is(kube.Secrets) && o.Object["type"] == string(corev1.SecretTypeServiceAccountToken):
		// The token names the old Secret and account, and Kubernetes issues another.
		remove(o, "metadata.annotations", corev1.ServiceAccountUIDKey)
		remove(o, "data", corev1.ServiceAccountTokenKey)
	}
	return o
}

func jobFinished(job *unstructured.Unstructured) bool {
	return slices.ContainsFunc(fieldsIn(job, "status.conditions", false), func(f field) bool {
		return slices.Contains([]string{"Complete/True", "Failed/True"}, pick(f.Value, []string{"type", "status"}))
	})
}

// rerun warns of work that was done once, and that a new object would do again.
func rerun(r kube.Resource, stored *unstructured.Unstructured) string {
	switch phase, _, _ := unstructured.NestedString(stored.Object, "status", "phase"); {
	case r.Is(kube.Jobs) && jobFinished(stored):
		return "it had finished, so it comes back with spec.suspend set, and does not run again"
	case r.Is(kube.Pods) && (phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed)):
		return "it had finished, and runs again"
	default:
		return ""
	}
}

// dropAddresses lets the server choose a Service's addresses and node ports.
func dropAddresses(service *unstructured.Unstructured) {
	if ip, _, _ := unstructured.NestedString(service.Object, "spec", "clusterIP"); ip != corev1.ClusterIPNone {
		remove(service, "spec", "clusterIP", "clusterIPs")
	}
	remove(service, "spec", "healthCheckNodePort")
	for _, port := range fieldsIn(service, "spec.ports", false) {
		if port, ok := port.Value.(map[string]any); ok {
			delete(port, "nodePort")
		}
	}
}

// rewritten has the starts of the annotations that Kubernetes itself changes on a new object.
var rewritten = []string{
	"deployment.kubernetes.io/", "deprecated.daemonset.template.generation", "endpoints.kubernetes.io/", "pv.kubernetes.io/",
	"control-plane.alpha.kubernetes.io/leader",
}

// same reports whether a live object is what a restore of the stored one gives: it has the same content and at least
// its labels and annotations. That is how a second restore tells the work of the first from an object in the way.
func same(r kube.Resource, stored, live *unstructured.Unstructured) bool {
	a, b := fresh(r, stored), fresh(r, live)
	annotations := slices.DeleteFunc(fieldsIn(a, "metadata.annotations", false), func(f field) bool {
		return slices.ContainsFunc(rewritten, func(prefix string) bool { return strings.HasPrefix(f.Key, prefix) })
	})
	added, differing := putBack(b, slices.Concat(fieldsIn(a, "metadata.labels", false), annotations))
	for _, o := range []*unstructured.Unstructured{a, b} {
		delete(o.Object, "metadata")
		delete(o.Object, "status")
		switch {
		case r.Is(kube.Services):
			dropAddresses(o)
		case r.Is(kube.Claims):
			remove(o, "spec", "volumeName")
		case r.Is(kube.Jobs):
			remove(o, "spec", "suspend")
		case r.Is(kube.Namespaces):
			delete(o.Object, "spec")
		}
	}
	return len(added)+len(differing) == 0 && reflect.DeepEqual(a.Object, b.Object)
}
