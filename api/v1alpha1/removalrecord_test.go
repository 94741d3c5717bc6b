package v1alpha1

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
)

func TestARecordThatWasAlteredIsEmptyAndTheRestOfItsListIsRead(t *testing.T) {
	g := NewWithT(t)
	var list RemovalRecordList
	g.Expect(json.Unmarshal([]byte(`{"items": [
		{"results": "text"},
		{"results": [{"outcome": "Removed"}, {"outcome": 7}]},
		{"results": [{"outcome": "Removed"}]}]}`), &list)).To(Succeed())
	g.Expect(list.Items).To(HaveExactElements(
		HaveField("Results", BeEmpty()),
		HaveField("Results", BeEmpty()),
		HaveField("Results", HaveExactElements(HaveField("Outcome", OutcomeRemoved)))))
}
