package status

import (
	"slices"
	"strings"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/engine"
	"excise.dev/excise/internal/kube"
)

// TTLIgnored starts the warning on a removal that is kept in spite of its TTL.
const TTLIgnored = "ttlSecondsAfterFinished is ignored: "

// Expiry returns when a removal is to be deleted, or engine.Never, and the status's warnings with that about an
// ignored TTL made current.
func Expiry(removal v1alpha1.Removal, status *v1alpha1.RemovalStatus) (time.Time, []string) {
	warnings := slices.DeleteFunc(slices.Clone(status.Warnings), func(w string) bool { return strings.HasPrefix(w, TTLIgnored) })
	ignored := func(why string) (time.Time, []string) {
		return engine.Never, append(warnings[:min(len(warnings), maxRemarks-1)], TTLIgnored+why)
	}
	switch ttl, tool := removal.GetCommonSpec().TTLSecondsAfterFinished, kube.TrackedBy(removal); {
	case ttl == nil || status.CompletionTime == nil || removal.GetDeletionTimestamp() != nil:
		return engine.Never, warnings
	case removal.GetLabels()[v1alpha1.ProtectLabel] == "true":
		return ignored("the removal is labelled " + v1alpha1.ProtectLabel)
	case tool != "":
		return ignored(tool + " tracks this removal, and would recreate it and so run it again; take it out of the manifests instead")
	default:
		return status.CompletionTime.Add(time.Duration(*ttl) * time.Second), warnings
	}
}
