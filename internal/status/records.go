package status

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/engine"
)

// recordBytes keeps a RemovalRecord under the 1.5 MiB that etcd takes.
const recordBytes = 1 << 20

// Records gives, one at a time, the RemovalRecords that must be stored before the status which Render made of the snapshot.
func Records(removal v1alpha1.Removal, kind string, status *v1alpha1.RemovalStatus, s *engine.Snapshot) iter.Seq[v1alpha1.RemovalRecord] {
	return func(yield func(v1alpha1.RemovalRecord) bool) {
		for _, page := range slices.Sorted(maps.Keys(s.Pages)) {
			if len(status.Run.Records) == 0 || !yield(v1alpha1.RemovalRecord{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: removal.GetNamespace(), Name: pageName(status, page),
					Labels: map[string]string{v1alpha1.RemovalUIDLabel: string(removal.GetUID())},
					OwnerReferences: []metav1.OwnerReference{
						{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Name: removal.GetName(), UID: removal.GetUID()},
					},
				},
				Format: v1alpha1.RecordFormat, Page: int32(page), Results: fit(MarkPreview(s.Pages[page], removal.GetCommonSpec())),
			}) {
				return
			}
		}
	}
}

func pageName(s *v1alpha1.RemovalStatus, page int) string {
	return fmt.Sprintf("%s-%d", s.Run.RemovalUID, page)
}

// fit cuts the remarks of a page's results until it is small enough. Names and outcomes always stay.
func fit(page []v1alpha1.Result) []v1alpha1.Result {
	fitted := make([]v1alpha1.Result, len(page))
	for _, l := range []limits{inStatus, {maxNames, 2, 512}, {8, 1, 128}, {0, 0, 32}} {
		for i, r := range page {
			fitted[i] = l.clip(r)
		}
		if encoded, err := json.Marshal(fitted); err == nil && len(encoded) <= recordBytes {
			break
		}
	}
	return fitted
}

func recordDigests(before []v1alpha1.RecordDigest, s *engine.Snapshot) []v1alpha1.RecordDigest {
	digests := make([]v1alpha1.RecordDigest, (s.Entries+engine.PageSize-1)/engine.PageSize)
	copy(digests, before)
	for page, results := range s.Pages {
		digests[page] = digestOf(results)
	}
	return digests
}

// digestOf is stored, so what it gives must never change.
func digestOf(results []v1alpha1.Result) v1alpha1.RecordDigest {
	hash := sha256.New()
	for _, r := range results {
		r = inStatus.identify(r)
		_, _ = fmt.Fprintf(hash, "%q %q %q %q %q\n", r.Target.Kind, r.Target.Namespace, r.Target.Name, r.Target.UID, r.Approved)
		_, _ = io.WriteString(hash, r.ApprovedDigest+r.ApprovedCascade)
	}
	return v1alpha1.RecordDigest{Objects: int32(len(results)), Digest: hex.EncodeToString(hash.Sum(nil)[:16])}
}

// recorded returns the results in the records that agree with the status, and how many are missing. A record can be
// ahead of the status, with objects that were added and not yet written to.
func recorded(status *v1alpha1.RemovalStatus, records []v1alpha1.RemovalRecord) (results []v1alpha1.Result, lost int) {
	for page, want := range status.Run.Records {
		i := slices.IndexFunc(records, func(r v1alpha1.RemovalRecord) bool {
			return int(r.Page) == page && r.Format == v1alpha1.RecordFormat && r.Name == pageName(status, page) &&
				want.Objects >= 0 && len(r.Results) >= int(want.Objects) && digestOf(r.Results[:want.Objects]) == want
		})
		if i < 0 {
			lost += int(want.Objects)
		} else {
			results = append(results, records[i].Results[:want.Objects]...)
		}
	}
	return results, lost
}

// AllResults returns every result of a run, sorted, given the RemovalRecords that have its removal's uid in their
// label. It also says how many are missing.
func AllResults(status *v1alpha1.RemovalStatus, records []v1alpha1.RemovalRecord) (results []v1alpha1.Result, missing int) {
	results = status.Results
	if status.Run != nil && len(status.Run.Records) > 0 {
		results, _ = recorded(status, records)
		inRecords := results
		for _, r := range status.Results {
			if !slices.ContainsFunc(inRecords, func(other v1alpha1.Result) bool { return other.Target == r.Target }) {
				results = append(results, r)
			}
		}
		slices.SortFunc(results, engine.CompareResults)
	}
	if status.Summary != nil {
		missing = max(0, int(status.Summary.Matched)-len(results))
	}
	return results, missing
}
