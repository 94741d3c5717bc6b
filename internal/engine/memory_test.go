package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/budget"
)

const mebibyte = 1 << 20

// heavy takes about 10 kB to keep.
func heavy(o *item) {
	label(o)
	for i := range 100 {
		o.Labels[fmt.Sprint(o.Name, "-", i)] = strings.Repeat("x", 50)
	}
}

// room is how much the namespace shop can still be given, in whole MiB.
func (h *host) room() (mebibytes int64) {
	probe, own := h.memory.Open("shop"), h.memory.Open("")
	defer probe.Set(0)
	defer own.Set(0)
	for probe.Request((mebibytes+1)*mebibyte) == nil && own.Request((mebibytes+1)*mebibyte) == nil {
		mebibytes++
	}
	return mebibytes
}

func TestARemovalPastItsNamespacesMemoryChangesNothingUntilItFits(t *testing.T) {
	for _, mode := range []string{"", rule} {
		simulate(t, func(h *host) {
			h.memory = budget.New(mebibyte, 0)
			objects := h.many(150, heavy)
			h.apply(&v1alpha1.ResourceRemoval{}, configMaps+mode+", maxTargets: 1000")
			h.Expect(h.after(time.Minute)).To(Equal("Stalled TooLarge"))
			h.Expect(h.message()).To(ContainSubstring("past 1 MiB"))
			h.Expect(h.cluster.sorted()).To(HaveLen(1 + len(objects)))
			h.Expect(h.room()).To(BeEquivalentTo(1), "what was refused is given back")

			for _, o := range objects[50:] {
				h.cluster.edit(o, func(o *item) { o.Labels = nil })
			}
			h.Expect(h.after(time.Minute)).To(MatchRegexp("^Ready .* 50/0/0/0"))
			h.crash()
			h.after(time.Second)
			h.Expect(h.room()).To(BeEquivalentTo(1))
		})
	}
}

func TestARuleStallsWhenItsObjectsOutgrowTheMemoryAndGoesOnWhenTheyFit(t *testing.T) {
	simulate(t, func(h *host) {
		h.memory = budget.New(mebibyte, 0)
		h.apply(&v1alpha1.ResourceRemoval{}, "target: {apiVersion: v1, kind: ConfigMap, "+selected+", olderThan: 1h}"+rule)
		h.Expect(h.after(time.Second)).To(Equal("Ready Watching 0/0/0/0"))
		objects := h.many(150, heavy)
		h.Expect(h.after(2 * time.Hour)).To(HavePrefix("Stalled TooLarge"))
		h.Expect(h.cluster.sorted()).To(HaveLen(1 + len(objects)))
		for _, o := range objects[50:] {
			h.cluster.edit(o, func(o *item) { o.Labels = nil })
		}
		h.Expect(h.after(time.Minute)).To(Equal("Ready Watching 50/0/0/0"))
	})
}

func TestACascadeThatThereIsNoRoomToWorkOnIsRefused(t *testing.T) {
	for room, state := range map[int64]string{1200 << 10: "Stalled TooLarge", 2400 << 10: "Ready DryRun 1/0/0/0"} {
		simulate(t, func(h *host) {
			h.memory = budget.New(room, 0)
			h.many(1000, nil)
			h.apply(&v1alpha1.ResourceRemoval{}, "target: {apiVersion: v1, kind: Namespace, name: shop}, dryRun: true")
			h.Expect(h.after(time.Second)).To(Equal(state), h.message())
		})
	}
}
