package lists

import (
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOrderIsKeptAndTheInputLeftAlone(t *testing.T) {
	g, names := NewWithT(t), []string{"b", "A", "B", "a", "b"}
	g.Expect(Map(names, strings.ToLower)).To(Equal([]string{"b", "a", "b", "a", "b"}))
	g.Expect(Parallel(2, names, strings.ToLower)).To(Equal(Map(names, strings.ToLower)))
	g.Expect(Set(names)).To(Equal([]string{"A", "B", "a", "b"}))
	g.Expect(Unique(names)).To(Equal([]string{"b", "A", "B", "a"}))
	g.Expect(Distinct(names, strings.ToLower)).To(Equal([]string{"b", "A"}))
	g.Expect(Groups(names, strings.ToLower)).To(Equal([][]string{{"b", "B", "b"}, {"A", "a"}}))
	g.Expect(names).To(Equal([]string{"b", "A", "B", "a", "b"}))
	g.Expect(Map(nil, strings.ToLower)).To(BeNil())
}

func TestParallelCallsRunSideBySide(t *testing.T) {
	var all sync.WaitGroup
	all.Add(3)
	doubled := Parallel(3, []int{1, 2, 3}, func(n int) int {
		all.Done()
		all.Wait()
		return 2 * n
	})
	NewWithT(t).Expect(doubled).To(Equal([]int{2, 4, 6}))
}
