package status

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

var _ = Describe("A run without a plan", func() {
	const account, longer, higher, lenient = "serviceAccountName: other", "timeout: 1h", "maxTargets: 11", "mustMatch: false"
	edits := []string{
		"suspend: true", account, longer, "timeout: 1s", "timeout: 300s", higher, "maxTargets: 9", lenient,
		"maxPerMinute: 5", "ttlSecondsAfterFinished: 0", "backup: {ttl: 1d}", "notice: 1h",
	}
	stopped := func(state State, reason v1alpha1.Reason) *v1alpha1.FinalizerRemoval {
		removal := newRemoval()
		removal.Spec.Timeout, removal.Spec.MaxTargets, removal.Spec.MustMatch = "5m", 10, true
		status, _, err := Begin(removal, &removal.Status, epoch)
		Expect(err).NotTo(HaveOccurred())
		Conclude(status, Verdict{State: state, Reason: reason}, epoch)
		removal.Status = *status
		return removal
	}
	edit := func(removal *v1alpha1.FinalizerRemoval, spec string) (fresh bool) {
		Expect(yaml.UnmarshalStrict([]byte(spec), &removal.Spec)).To(Succeed())
		removal.Generation++
		status, fresh, err := Begin(removal, &removal.Status, epoch.Add(time.Hour))
		Expect(err).NotTo(HaveOccurred())
		removal.Status = *status
		return fresh
	}

	DescribeTable("starts again only for an edit that addresses why it stopped", func(reason v1alpha1.Reason, reviving ...string) {
		for _, spec := range edits {
			revives := slices.Contains(reviving, spec)
			Expect(edit(stopped(Abandoned, reason), spec)).To(Equal(revives), spec)

			failing := stopped(Stalled, reason)
			Expect(edit(failing, spec)).To(BeFalse(), spec)
			Expect(failing.Status.Run.Since.After(epoch)).To(Equal(revives), "its timeout after %s", spec)
		}
		Expect(edit(stopped(Abandoned, reason), "runID: again")).To(BeTrue())
	},
		Entry(nil, v1alpha1.ReasonTooManyTargets, higher),
		Entry(nil, v1alpha1.ReasonNothingToRemove, lenient),
		Entry(nil, v1alpha1.ReasonPlanChanged),
		Entry(nil, v1alpha1.ReasonInvalidSpec),
		Entry(nil, v1alpha1.ReasonForbidden, longer, account),
		Entry(nil, v1alpha1.ReasonNotAllowed, longer, account),
		Entry(nil, v1alpha1.ReasonServiceAccountNotFound, longer, account),
		Entry(nil, v1alpha1.ReasonUnknownKind, longer),
		Entry(nil, v1alpha1.ReasonAPIUnavailable, longer),
	)

	It("that nobody had checked starts again for any edit but of suspend", func() {
		removal := stopped(Abandoned, v1alpha1.ReasonNotAllowed)
		removal.Status.Admission = &v1alpha1.Admission{Generation: 1}
		Expect(edit(removal, "suspend: true") || edit(removal, "suspend: false")).To(BeFalse())
		Expect(edit(removal, "timeout: 1m")).To(BeTrue())
	})

	It("stays stopped if its status is too old to tell what was edited", func() {
		removal := stopped(Abandoned, v1alpha1.ReasonTooManyTargets)
		removal.Status.Run.Settings = nil
		Expect(edit(removal, higher)).To(BeFalse())
		Expect(edit(removal, "maxTargets: 12")).To(BeTrue())
	})

	It("notices an edit of every tunable field but suspend", func() {
		for _, path := range Tunable {
			field, _, _ := strings.Cut(path, ".")
			i := slices.IndexFunc(edits, func(spec string) bool { return strings.HasPrefix(spec, field+":") })
			Expect(i).NotTo(Equal(-1), "no edit of %s is tried", field)
			removal := stopped(Abandoned, v1alpha1.ReasonPlanChanged)
			before := removal.Status.DeepCopy()
			edit(removal, edits[i])
			want := EditTuned
			if field == "suspend" {
				want = EditNone
			}
			Expect(EditSince(removal, before)).To(Equal(want), field)
		}
	})
})
