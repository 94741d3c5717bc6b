package finalizer

import (
	"slices"

	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

// Match returns, each once, the finalizers that are to go and those that a pattern spares.
func Match(sought pattern.Set, present []string) (taking, spared []string) {
	for _, name := range present {
		switch {
		case !sought.Matches(name) || slices.Contains(taking, name) || slices.Contains(spared, name):
		case finalizers.OfKubernetes(name) && !sought.Names(name):
			spared = append(spared, name)
		default:
			taking = append(taking, name)
		}
	}
	return taking, spared
}

func keptRemark(spared []string) string {
	if len(spared) == 0 {
		return ""
	}
	return "kept " + words.List(spared) + ": a finalizer of Kubernetes itself goes only when named exactly"
}
