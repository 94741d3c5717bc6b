package finalizer

import (
	"fmt"
	"slices"
	"strings"

	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// returns names whoever may put a finalizer back. None can be added to a terminating object.
func returns(o *kube.Object, taking []string) []string {
	if o.Terminating() {
		return nil
	}
	var warnings []string
	for _, name := range taking {
		managers, reapplied := kube.Managers(o.WritersOf(name)), action.Reapplied(o, name)
		// kubectl create, edit, patch and their like have done all that they ever will.
		running := slices.DeleteFunc(slices.Clone(managers), func(manager string) bool { return strings.HasPrefix(manager, "kubectl") })
		switch {
		case name == finalizers.ClaimProtection || name == finalizers.VolumeProtection:
			warnings = append(warnings, "Kubernetes puts "+name+" back on an object that is not terminating")
		case len(reapplied) > 0:
			warnings = append(warnings, reapplied...)
		case slices.Contains(managers, "kubectl-client-side-apply"):
			warnings = append(warnings, "a manifest applied with kubectl lists "+name+", and applying it again will put it back; take it out there")
		case len(running) > 0:
			warnings = append(warnings, fmt.Sprintf("%s was set by %s, which may put it back while the object lives",
				name, words.List(running)))
		}
	}
	return warnings
}
