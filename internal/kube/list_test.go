package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

var _ = Describe("A list", func() {
	// list serves objects of these sizes, and returns the names that were visited and the limits that were asked for.
	list := func(sizes []int, honoursLimit bool, mangle func(string) string) (names []string, limits []int, err error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
			limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
			to, next := len(sizes), ""
			if limits = append(limits, limit); honoursLimit && from+limit < to {
				to, next = from+limit, strconv.Itoa(from+limit)
			}
			var items []string
			for i := from; i < to; i++ {
				items = append(items, fmt.Sprintf(`{"metadata":{"name":"%d","annotations":{"a":"%s"}}}`, i, strings.Repeat("x", sizes[i])))
			}
			_, _ = fmt.Fprint(w, mangle(fmt.Sprintf(`{"kind":"List","items":[%s],"metadata":{"continue":%q}}`, strings.Join(items, ","), next)))
		}))
		defer server.Close()
		connector, err := NewConnector(&rest.Config{Host: server.URL}, 1)
		Expect(err).NotTo(HaveOccurred())
		_, err = connector.As(Account{}, "test").List(GinkgoT().Context(), Query{Resource: Pods}, func(o *Object) bool {
			names = append(names, o.Name)
			return true
		})
		return names, limits, err
	}
	whole := func(body string) string { return body }
	sizes := make([]int, 60)
	for i := range 12 {
		sizes[i] = 1 << 20
	}

	It("is read in pages that shrink and grow with the objects, and has each object once", func() {
		names, limits, err := list(sizes, true, whole)
		Expect(names, err).To(HaveLen(len(sizes)))
		Expect(names[len(sizes)-1]).To(Equal("59"))
		Expect(limits).To(Equal([]int{500, 3, 3, 3, 3, 3, 6, 12, 24, 48}))
	})

	It("is read whole from a server that ignores the limit", func() {
		names, _, err := list(sizes, false, whole)
		Expect(names, err).To(HaveLen(len(sizes)))
	})

	DescribeTable("is an error when it is broken off", func(lost int) {
		names, _, err := list([]int{1, 1}, true, func(body string) string { return body[:len(body)-lost] })
		Expect(err).To(HaveOccurred())
		Expect(names).To(BeEmpty())
	}, Entry(nil, 1), Entry(nil, 28), Entry(nil, 29), Entry(nil, 40))
})
