package target

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

var born = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

var _ = Describe("A string from target.dueAt", func() {
	DescribeTable("is read as the janitors read it", func(text, want string) {
		at, err := parseDue(text, born)
		Expect(at.UTC().Format(time.RFC3339), err).To(Equal(want))
	},
		EntryDescription("%s"),
		Entry(nil, "0s", "2026-03-01T12:00:00Z"),
		Entry(nil, "90m", "2026-03-01T13:30:00Z"),
		Entry(nil, "1h30m", "2026-03-01T13:30:00Z"),
		Entry(nil, "7d", "2026-03-08T12:00:00Z"),
		Entry(nil, "2w", "2026-03-15T12:00:00Z"),
		Entry(nil, "1w2d", "2026-03-10T12:00:00Z"),
		Entry(nil, "99999999w", "2126-02-05T12:00:00Z"),
		Entry(nil, "2026-12-01", "2026-12-01T00:00:00Z"),
		Entry(nil, "2026-12-01T20:40", "2026-12-01T20:40:00Z"),
		Entry(nil, "2026-12-01T204000Z", "2026-12-01T20:40:00Z"),
		Entry(nil, "2026-12-01T20:40:05Z", "2026-12-01T20:40:05Z"),
		Entry(nil, "2026-12-01T20:40:05+02:00", "2026-12-01T18:40:05Z"),
	)

	It("is never due when it says forever", func() {
		Expect(parseDue("forever", born)).To(BeZero())
		Expect(parseDue("Forever", born)).To(BeZero())
	})

	It("spares the object when it is anything else", func() {
		for _, text := range []string{"", "7", "0", "-1d", " 7d", "7d\n", "7D", "1y", "1.5w", "1d2w", "w", "never", "2026-02-30", "01/02/2026",
			"2026-12-01 20:40", "1764621600", "0001-01-01T00:00:00Z", "1970-01-01", strings.Repeat("1s", 40)} {
			Expect(parseDue(text, born)).Error().To(HaveOccurred(), "%q", text)
		}
		Expect(parseDue("7d", time.Time{})).Error().To(MatchError(ContainSubstring("no creationTimestamp")))
	})
})

func FuzzParseDue(f *testing.F) {
	for _, seed := range []string{"7d", "2w1h", "99999999w999999999d", "forever", "2026-12-01", "2026-12-01T20:40", "2026-12-01T204000Z", "0001-01-01"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := parseDue(text, born)
		later, _ := parseDue(text, born.Add(time.Hour))
		switch {
		case err != nil || strings.EqualFold(text, "forever"):
			if !at.IsZero() {
				t.Fatalf("%q is due at %s, with error %v", text, at, err)
			}
		case later.Equal(at):
			if at.Unix() <= 0 || !strings.Contains(text, "-") {
				t.Fatalf("%q was read as the time %s", text, at)
			}
		case at.Before(born) || at.After(born.Add(v1alpha1.MaxDuration)):
			t.Fatalf("%q overflows to %s", text, at)
		}
	})
}

var _ = Describe("target.dueAt", func() {
	evaluate := func(r kube.Resource, expression string) *kube.Verdict {
		GinkgoHelper()
		p, err := compilePredicate(v1alpha1.Selection{DueAt: expression})
		Expect(err).NotTo(HaveOccurred())
		return p.Evaluate(r, []byte(`{"metadata": {"creationTimestamp": "2026-03-01T12:00:00Z", "annotations": {"ttl": "1h", "copy": "hunter2"}},
			"spec": {"n": 3, "none": null}}`))
	}

	It("takes a string or a timestamp, optional or not", func() {
		for _, expression := range []string{
			`object.metadata.?annotations[?"ttl"]`, `object.metadata.annotations.ttl`, `optional.of("60m")`,
			`timestamp(object.metadata.creationTimestamp) + duration("1h")`, `object.metadata.?creationTimestamp.optMap(t, timestamp(t) + duration("1h"))`,
		} {
			Expect(evaluate(kube.Pods, expression)).To(HaveField("DueAt", BeTemporally("==", born.Add(time.Hour))), expression)
		}
	})

	It("selects nothing, and does not warn, without a value", func() {
		for _, expression := range []string{`object.metadata.?labels[?"ttl"]`, `object.spec.none`, `"forever"`} {
			Expect(evaluate(kube.Pods, expression)).To(Equal(neverDue), expression)
		}
	})

	It("fails on anything else, without quoting it", func() {
		for _, expression := range []string{`object.spec.n`, `object.spec.absent`, `object.metadata.annotations.copy`, `timestamp(object.metadata.annotations.copy)`} {
			Expect(evaluate(kube.Secrets, expression)).To(And(HaveField("Warning", Not(BeEmpty())), HaveField("Excluded", Not(ContainSubstring("hunter2")))), expression)
		}
		for _, expression := range []string{`true`, `3600`, `duration("1h")`, `7d`} {
			_, err := compilePredicate(v1alpha1.Selection{DueAt: expression})
			Expect(err).To(MatchError(HavePrefix("target.dueAt")), expression)
		}
	})
})
