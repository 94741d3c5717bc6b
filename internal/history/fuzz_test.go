package history

import (
	"testing"

	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/packed"
)

// FuzzRead checks that a page is either read or named as unreadable.
func FuzzRead(f *testing.F) {
	f.Add([]byte(`{"time":"2026-01-01T00:00:00Z","object":{"uid":"u"},"outcome":"Deleted"}`+"\n"), true)
	f.Add([]byte("null\n{"), true)
	f.Add([]byte("\x1f\x8b"), false)
	f.Fuzz(func(t *testing.T, content []byte, compressed bool) {
		page := &v1alpha1.HistoryPage{Entries: content}
		if compressed {
			page.Entries = packed.Pack(content)
		}
		h := Read([]v1alpha1.RemovalRecord{{Format: v1alpha1.HistoryFormat, History: page}}, func(Entry) bool { return true })
		if compressed && len(content) > 0 {
			NewWithT(t).Expect([]bool{len(h.Entries) > 0, len(h.Unreadable) > 0}).To(ConsistOf(true, false))
		}
	})
}
