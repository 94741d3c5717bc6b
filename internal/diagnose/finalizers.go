package diagnose

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

// The finalizers with which Kubernetes keeps a container until it is empty.
const (
	NamespaceFinalizer = "kubernetes"
	CRDFinalizer       = apiextensionsv1.CustomResourceCleanupFinalizer
)

// OfKubernetes reports whether Kubernetes itself uses the finalizer to protect data or infrastructure.
func OfKubernetes(finalizer string) bool {
	if finalizer == NamespaceFinalizer || finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents {
		return true
	}
	return pattern.OfKubernetes(finalizer)
}

func domainOf(finalizer string) string {
	domain, _, _ := strings.Cut(strings.ToLower(finalizer), "/")
	return domain
}

// releasedWhen says, for each finalizer of kube-controller-manager and the API server, when it is taken off.
var releasedWhen = map[string]string{
	NamespaceFinalizer:               "nothing is left inside",
	CRDFinalizer:                     "nothing is left inside",
	metav1.FinalizerDeleteDependents: "the dependents are gone",
	metav1.FinalizerOrphanDependents: "the dependents are released",
	finalizers.ClaimProtection:       "nothing uses the volume",
	finalizers.VolumeProtection:      "nothing uses the volume",
	batchv1.JobTrackingFinalizer:     "the Job has counted the Pod",
}

// leftToKubernetes reports whether an object has finalizers, and only such as the control plane takes off.
func leftToKubernetes(o *kube.Object) bool {
	return len(o.Finalizers) > 0 && !slices.ContainsFunc(o.Finalizers, func(name string) bool { return releasedWhen[name] == "" })
}

// Finalizers names each finalizer of an object with the field manager that set it.
func Finalizers(r kube.Resource, o *kube.Object) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, name := range kube.AllFinalizers(r, o) {
		message := "let its controller finish or, if that is gone for good, name it in a FinalizerRemoval"
		if when := releasedWhen[name]; when != "" {
			message = "Kubernetes takes it off once " + when
		}
		if by := setBy(o, name); by != "" {
			message = by + "; " + message
		}
		if !slices.ContainsFunc(blockers, func(b v1alpha1.Blocker) bool { return b.Name == name }) {
			blockers = append(blockers, v1alpha1.Blocker{Kind: FinalizerBlocker, Name: name, Message: message})
		}
	}
	return blockers
}

func setBy(o *kube.Object, finalizer string) string {
	if managers := kube.Managers(o.WritersOf(finalizer)); len(managers) > 0 {
		return "set by " + words.List(managers)
	}
	return ""
}

// describe says how an object is in the way, and what holds it in turn.
func (p prerequisite) describe() string {
	o, message := p.Object, p.role
	if len(o.Finalizers) > 0 {
		held := make([]string, len(o.Finalizers))
		for i, name := range o.Finalizers {
			held[i] = strings.TrimSpace(name + " " + setBy(o, name))
		}
		message += ", with " + words.Named("finalizer", held)
	}
	switch {
	case p.role == roleInLive:
	case !o.Terminating():
		message += "; Kubernetes has not deleted it yet"
	case leftToKubernetes(o):
		message += "; Kubernetes lets it go once " + releasedWhen[o.Finalizers[0]]
	case len(o.Finalizers) > 0:
		message += "; let the owner finish or, if that is gone for good, name the finalizer in a FinalizerRemoval"
	}
	return message
}
