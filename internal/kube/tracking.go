package kube

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TrackedBy names the tool whose next sync or upgrade would put a deleted object back, or returns "". A hook is not
// tracked: it is made anew each time in any case.
func TrackedBy(o metav1.Object) string {
	labels, annotations := o.GetLabels(), o.GetAnnotations()
	// Argo CD 2 tracks by a label that Helm charts also set, so that label counts only if Argo CD wrote the object.
	byLabel := labels["app.kubernetes.io/instance"] != "" &&
		slices.ContainsFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return strings.HasPrefix(e.Manager, "argocd") })
	switch {
	case annotations["helm.sh/hook"] != "" || annotations["argocd.argoproj.io/hook"] != "":
		return ""
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" || labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "" || byLabel:
		return "Argo CD"
	case annotations["meta.helm.sh/release-name"] != "":
		return "Helm"
	default:
		return ""
	}
}
