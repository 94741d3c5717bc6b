package history

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/test/property"
)

func TestHistory(t *testing.T) {
	RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "History")
}

const week = 7 * 24 * time.Hour

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// namespace stores a history as the operator does.
type namespace struct {
	log     Log
	backlog Backlog
	records map[string][]byte
	now     time.Time
	added   int64
}

func newNamespace() *namespace { return &namespace{records: map[string][]byte{}, now: epoch} }

func entryFor(name string, at time.Time, outcome v1alpha1.Outcome, removed ...string) Entry {
	return Entry{Run: "run"}.With(v1alpha1.Result{
		Time: new(metav1.NewTime(at)), Target: v1alpha1.ObjectReference{Name: name, UID: types.UID(name)}, Outcome: outcome, Removed: removed,
	}, 0)
}

// change adds entries with names that hardly pack.
func (n *namespace) change(objects, names int) {
	for range objects {
		removed := make([]string, names)
		for i := range removed {
			removed[i] = rand.Text()
		}
		n.added++
		n.backlog.Add(entryFor(fmt.Sprint("o", n.added), n.now, v1alpha1.OutcomeRemoved, removed...), true)
	}
}

// write stores the backlog. Unless deletes, what it drops is left behind.
func (n *namespace) write(deletes bool) {
	for range max(n.backlog.Len(), 1) {
		step := n.log.Next(n.backlog.First(), week, n.now)
		if step.Record != nil {
			encoded, err := json.Marshal(step.Record)
			Expect(len(encoded), err).To(BeNumerically("<", 1<<20))
			n.records[step.Record.Name] = encoded
		}
		n.log = step.After
		n.backlog.Written()
		for _, name := range step.Delete {
			if deletes {
				delete(n.records, name)
			}
		}
	}
}

func (n *namespace) stored() (records []v1alpha1.RemovalRecord) {
	for _, name := range slices.Sorted(maps.Keys(n.records)) {
		var record v1alpha1.RemovalRecord
		Expect(json.Unmarshal(n.records[name], &record)).To(Succeed())
		records = append(records, record)
	}
	return records
}

func (n *namespace) restart() {
	n.log = Log{}
	for _, record := range n.stored() {
		n.log = n.log.Load(&record)
	}
}

func all(Entry) bool { return true }

// read expects every entry to be there or in a gap.
func (n *namespace) read(g Gomega) History {
	h := Read(n.stored(), all)
	accounted := int64(len(h.Entries))
	for _, gap := range h.Gaps {
		accounted += gap.Count
	}
	g.Expect(h.Unreadable).To(BeEmpty())
	g.Expect(accounted).To(Equal(n.added))
	return h
}

var _ = ginkgo.Describe("A history", func() {
	ginkgo.It("accounts for every entry, keeps each for its ttl and not much longer, through restarts and failed deletes", func() {
		property.Check(func(t *rapid.T) {
			g, n := NewWithT(t), newNamespace()
			for range rapid.IntRange(1, 12).Draw(t, "steps") {
				n.now = n.now.Add(rapid.SampledFrom([]time.Duration{time.Second, 20 * time.Hour, 3 * 24 * time.Hour, week}).Draw(t, "pause"))
				n.change(rapid.IntRange(0, 2).Draw(t, "objects"), rapid.SampledFrom([]int{1, 1, 1, 900}).Draw(t, "names"))
				deletes := rapid.Bool().Draw(t, "deletes")
				n.write(deletes)
				if !deletes || rapid.Bool().Draw(t, "restart") {
					n.restart()
				}
				h := n.read(g)
				for _, entry := range h.Entries {
					g.Expect(n.now.Sub(entry.Time.Time)).To(BeNumerically("<", week+week/openShare))
				}
				for _, gap := range h.Gaps {
					g.Expect(n.now.Sub(gap.Until.Time)).To(BeNumerically(">=", week))
				}
			}
		})
	})

	ginkgo.It("that has all expired says so in one small record, and then writes no more", func() {
		n := newNamespace()
		n.change(3, 1)
		n.write(true)
		expiry, expires := n.log.Expiry(week)
		Expect(expires && expiry.Equal(epoch.Add(week))).To(BeTrue())
		n.now = expiry
		n.write(true)
		Expect(n.read(Default).Gaps).To(ConsistOf(HaveField("Cause", v1alpha1.GapExpired)))
		Expect(n.stored()).To(ConsistOf(HaveField("History.Entries", BeEmpty())))
		Expect(n.log.Next(Batch{}, week, n.now.Add(week)).Record).To(BeNil())
	})

	ginkgo.It("drops its oldest entries when it is full, and those that find no room to wait", func() {
		n := newNamespace()
		for range 2 {
			n.change(250, maxNames)
			n.write(true)
		}
		h := n.read(Default)
		Expect(h.Gaps).To(ConsistOf(HaveField("Cause", v1alpha1.GapFull), HaveField("Cause", v1alpha1.GapNotWritten)))
		Expect(n.log.size()).To(And(BeNumerically("<=", MaxBytes), BeNumerically(">", MaxBytes*3/4)))
		Expect(h.Entries[0].Object.Name).NotTo(Equal("o1"))
	})

	ginkgo.It("says which pages are missing, damaged or too new", func() {
		n := newNamespace()
		for range 4 {
			n.change(1, 1)
			n.write(true)
			n.now = n.now.Add(24 * time.Hour)
		}
		records := n.stored()
		records[1].History.Entries, records[2].Format = []byte("no gzip"), 2
		h := Read(records[1:], all)
		Expect(h.Entries).To(HaveLen(1))
		Expect(h.Unreadable).To(HaveExactElements(
			ContainSubstring("deleted by someone"), ContainSubstring("history-1"), ContainSubstring("newer")))
	})

	ginkgo.It("is read from a page of format 1", func() {
		var record v1alpha1.RemovalRecord
		sample, err := os.ReadFile("testdata/format-1.yaml")
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.UnmarshalStrict(sample, &record)).To(Succeed())
		h := Read([]v1alpha1.RemovalRecord{record}, all)
		Expect(h.Unreadable).To(BeEmpty())
		Expect(h.Entries).To(ConsistOf(And(HaveField("Object.Name", "db"), HaveField("Removal.Name", "old-key"),
			HaveField("Account", "shop/cleaner"), HaveField("Outcome", v1alpha1.OutcomeRemoved),
			HaveField("Removed", ConsistOf("password")), HaveField("Time.Time", BeTemporally("==", epoch)))))
	})
})

var _ = ginkgo.DescribeTable("The entries of one object are folded", func(standing bool, entries []Entry, want ...string) {
	var got []string
	for i := range entries {
		entries[i].Standing = standing
	}
	for _, e := range fold(entries) {
		got = append(got, fmt.Sprint(e.Outcome, e.Removed))
	}
	Expect(got).To(Equal(want))
},
	ginkgo.Entry("from its beginning into its end", true,
		[]Entry{entryFor("x", epoch, "Terminating", "a"), entryFor("x", epoch.Add(time.Minute), "Deleted", "a")}, "Deleted[a]"),
	ginkgo.Entry("if a batch was written twice", true,
		slices.Repeat([]Entry{entryFor("x", epoch, "Terminating", "a"), entryFor("x", epoch, "Deleted", "a")}, 2), "Deleted[a]"),
	ginkgo.Entry("with the names that an earlier process saw go", false,
		[]Entry{entryFor("x", epoch, "Removed", "a"), entryFor("x", epoch.Add(time.Minute), "Removed")}, "Removed[a]"),
	ginkgo.Entry("but not when a rule changes it again", true,
		[]Entry{entryFor("x", epoch, "Removed", "a"), entryFor("x", epoch.Add(time.Minute), "Removed", "a")}, "Removed[a]", "Removed[a]"),
)
