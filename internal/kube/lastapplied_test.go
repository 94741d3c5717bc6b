package kube

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func appliedValues(annotation string) (map[string][]string, error) {
	values := map[string][]string{}
	_, err := cutFields(Secrets, annotation, func(f Field, value []byte) bool {
		if f.Type == KeyField {
			values[f.Name] = append(values[f.Name], string(value))
		}
		return false
	})
	return values, err
}

var _ = Describe("The last-applied annotation", func() {
	It("loses the keys from both sections, and nothing else", func() {
		const annotation = `{"data":{"a":"eA==","b":"eQ=="},"metadata":{"a":12345678901234567890},"stringData":{"a":"z"}}`
		Expect(appliedValues(annotation)).To(HaveKeyWithValue("a", ConsistOf("x", "z")))
		Expect(WithoutFields(Secrets, annotation, KeyFields([]string{"a"}))).To(
			Equal(`{"data":{"b":"eQ=="},"metadata":{"a":12345678901234567890},"stringData":{}}` + "\n"))
	})

	DescribeTable("is unreadable, without being quoted", func(annotation string) {
		_, err := appliedValues(annotation)
		Expect(err).To(BeIdenticalTo(errUnreadable))
	}, Entry(nil, `{"data":`), Entry(nil, `null`), Entry(nil, `[]`), Entry(nil, `{"data":"x"}`), Entry(nil, `data: {a: b}`))
})

// FuzzCut checks that a cut takes the key, keeps every other value, and gives an annotation that parses.
func FuzzCut(f *testing.F) {
	f.Add(`{"data":{"a":"eA==","b":null},"stringData":{"a":"<&>","c":1}}`, "a")
	f.Add(`{"data":null,"data":{"a":"","a":"x"}}`, "a")
	f.Fuzz(func(t *testing.T, annotation, key string) {
		g := NewWithT(t)
		want, err := appliedValues(annotation)
		if err != nil {
			g.Expect(err).To(BeIdenticalTo(errUnreadable))
			return
		}
		delete(want, key)
		cut, err := WithoutFields(Secrets, annotation, KeyFields([]string{key}))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(appliedValues(cut)).To(Equal(want))
	})
}
