package finalizer

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

// Match returns, each once, the finalizers that are to go and those that a pattern spares.
func Match(sought pattern.Set, finalizers []string) (taking, spared []string) {
	for _, name := range finalizers {
		switch {
		case !sought.Matches(name) || slices.Contains(taking, name) || slices.Contains(spared, name):
		case ofKubernetes(name) && !sought.Names(name):
			spared = append(spared, name)
		default:
			taking = append(taking, name)
		}
	}
	return taking, spared
}

// ofKubernetes reports whether Kubernetes itself uses the finalizer to protect data or infrastructure.
func ofKubernetes(name string) bool {
	if name == diagnose.NamespaceFinalizer || name == metav1.FinalizerOrphanDependents || name == metav1.FinalizerDeleteDependents {
		return true
	}
	domain, _, _ := strings.Cut(strings.ToLower(name), "/")
	return strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io")
}

func keptRemark(spared []string) string {
	if len(spared) == 0 {
		return ""
	}
	return "kept " + words.List(spared) + ": a finalizer of Kubernetes itself goes only when named exactly"
}
