package manual

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// varying matches what differs from run to run: digests, times and ages.
var varying = regexp.MustCompile(`sha256:[0-9a-f]{64}|\d{4}-\d\d-\d\dT[\d:]{8}Z|\b(\d+[smhd])+\b`)

func steady(line string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(line), " "), "*")
}

// firstMissing returns the first line that a page shows and the command did not print, or "". A page may leave lines
// out, but must show the others whole and in order.
func firstMissing(shown []string, printed string) string {
	lines := strings.Split(printed, "\n")
	for _, line := range shown {
		at := slices.IndexFunc(lines, func(candidate string) bool { return steady(candidate) == steady(line) })
		if at < 0 {
			return line
		}
		lines = lines[at+1:]
	}
	return ""
}

var _ = DescribeTable("The output on a page", func(missing string, shown ...string) {
	Expect(firstMissing(shown, "first\n  holds 3 objects for 4m2s\nlast")).To(Equal(missing))
},
	Entry("may leave lines out", "", "first", "last"),
	Entry("may differ in an age, and in spaces", "", "holds 3  objects for 2d"),
	Entry("may not differ in a count", "holds 4 objects for 2d", "holds 4 objects for 2d"),
	Entry("may not cut a line short", "holds 3 objects", "holds 3 objects"),
	Entry("may not change the order", "first", "last", "first"),
)
