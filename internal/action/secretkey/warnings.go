package secretkey

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

const unreadable = "the kubectl.kubernetes.io/last-applied-configuration annotation cannot be parsed, so it was left alone " +
	"and may hold values; remove it with kubectl annotate"

// copies names the places that still hold a value after its key has gone.
func copies(o *kube.Object, taking []kube.SecretKey) []string {
	var warnings []string
	if o.Secret.Unreadable {
		warnings = append(warnings, unreadable)
	}
	if o.Secret.HelmHistory != "" {
		warnings = append(warnings, o.Secret.HelmHistory+" may still hold the value, and helm rollback would restore it; rotate the credential")
	}
	taken := map[string]bool{}
	for _, key := range taking {
		if len(key.CopiedIn) > 0 {
			warnings = append(warnings, fmt.Sprintf("the value of %s still stands in %s; remove it with kubectl annotate",
				key.Name, words.Named("annotation", key.CopiedIn)))
		}
		taken[key.Name] = true
	}
	for _, twins := range o.Secret.Twins {
		going := slices.IndexFunc(twins, func(name string) bool { return taken[name] })
		if staying := slices.DeleteFunc(slices.Clone(twins), func(name string) bool { return taken[name] }); going >= 0 && len(staying) > 0 {
			warnings = append(warnings, fmt.Sprintf("the value of %s still stands under %s; remove that too if the value must go",
				twins[going], words.Named("key", staying)))
		}
	}
	return warnings
}

// holders names the annotations that may still hold a value after its key has gone.
func holders(o *kube.Object, taking []kube.SecretKey) []string {
	var annotations []string
	if o.Secret.Unreadable {
		annotations = append(annotations, corev1.LastAppliedConfigAnnotation)
	}
	for _, key := range taking {
		annotations = append(annotations, key.CopiedIn...)
	}
	slices.Sort(annotations)
	return slices.Compact(annotations)
}

// returns names whoever will put a key back.
func returns(o *kube.Object, taking []kube.SecretKey) []string {
	var warnings []string
	if owner := o.Controller(); owner != nil {
		warnings = append(warnings, fmt.Sprintf("%s %s controls this Secret and may put the key back; remove it there", owner.Kind, owner.Name))
	}
	for _, key := range taking {
		warnings = append(warnings, action.Reapplied(o, key.Name)...)
		if key.Applied {
			warnings = append(warnings, fmt.Sprintf(
				"the manifest last applied with kubectl lists %s, and applying it again will put the key back; take it out there", key.Name))
		}
	}
	return warnings
}
