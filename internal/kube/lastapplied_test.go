package kube

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The last-applied annotation", func() {
	It("loses the keys from both sections, and nothing else", func() {
		manifest, err := parseLastApplied(`{"data":{"a":"eA==","b":"eQ=="},"metadata":{"a":12345678901234567890},"stringData":{"a":"z"}}`)
		Expect(err).NotTo(HaveOccurred())
		Expect(manifest.Values()).To(HaveKeyWithValue("a", ConsistOf([]byte("x"), []byte("z"))))
		Expect(manifest.Cut([]string{"a"})).To(Equal(`{"data":{"b":"eQ=="},"metadata":{"a":12345678901234567890},"stringData":{}}` + "\n"))
	})

	DescribeTable("is unreadable, without being quoted", func(annotation string) {
		_, err := parseLastApplied(annotation)
		Expect(err).To(BeIdenticalTo(errUnreadable))
	}, Entry(nil, `{"data":`), Entry(nil, `null`), Entry(nil, `[]`), Entry(nil, `{"data":"x"}`), Entry(nil, `data: {a: b}`))
})

// FuzzCut checks that a cut takes the key, keeps every other value, and gives an annotation that parses.
func FuzzCut(f *testing.F) {
	f.Add(`{"data":{"a":"eA==","b":null},"stringData":{"a":"<&>","c":1}}`, "a")
	f.Add(`{"data":null,"data":{"a":"","a":"x"}}`, "a")
	f.Fuzz(func(t *testing.T, annotation, key string) {
		g := NewWithT(t)
		manifest, err := parseLastApplied(annotation)
		if err != nil {
			g.Expect(err).To(BeIdenticalTo(errUnreadable))
			return
		}
		want := manifest.Values()
		delete(want, key)
		cut, err := manifest.Cut([]string{key})
		g.Expect(err).NotTo(HaveOccurred())
		again, err := parseLastApplied(cut)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(again.Values()).To(Equal(want))
	})
}
