package status

import (
	"slices"
	"strings"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/engine"
	"excise.dev/excise/internal/kube"
)

const ttlIgnored = "ttlSecondsAfterFinished is ignored: "

// TTLWarning says what would keep a removal in spite of a TTL, if anything.
func TTLWarning(removal v1alpha1.Removal) string {
	switch tool := kube.TrackedBy(removal); {
	case removal.GetLabels()[v1alpha1.ProtectLabel] == "true":
		return ttlIgnored + "the removal is labelled " + v1alpha1.ProtectLabel
	case tool != "":
		return ttlIgnored + tool + " tracks this removal, and would recreate it and so run it again; take it out of the manifests instead"
	default:
		return ""
	}
}

// Expiry returns when a removal is to be deleted, or engine.Never, and the status's warnings with that about an
// ignored TTL made current. A stored status, of any release, has only the words to know that one by.
func Expiry(removal v1alpha1.Removal, status *v1alpha1.RemovalStatus) (time.Time, []string) {
	warnings := slices.DeleteFunc(slices.Clone(status.Warnings), func(w string) bool { return strings.HasPrefix(w, ttlIgnored) })
	switch ttl := removal.GetCommonSpec().TTLSecondsAfterFinished; {
	case ttl == nil || status.CompletionTime == nil || removal.GetDeletionTimestamp() != nil:
		return engine.Never, warnings
	case TTLWarning(removal) != "":
		return engine.Never, append(warnings[:min(len(warnings), maxRemarks-1)], TTLWarning(removal))
	default:
		return status.CompletionTime.Add(time.Duration(*ttl) * time.Second), warnings
	}
}
