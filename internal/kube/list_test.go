package kube

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/rest"
)

func inProtobuf(list *metav1.PartialObjectMetadataList) string {
	var body strings.Builder
	Expect(protobuf.NewSerializer(nil, nil).Encode(list, &body)).To(Succeed())
	return strings.TrimSuffix(body.String(), "\x1a\x00\"\x00") // Two empty fields follow the list.
}

func inJSON(list *metav1.PartialObjectMetadataList) string {
	items, err := json.Marshal(list.Items)
	Expect(err).NotTo(HaveOccurred())
	return fmt.Sprintf(`{"kind":"List","items":%s,"metadata":%s}`, items, encode(list.ListMeta))
}

var _ = DescribeTableSubtree("A list", func(contentType string, encode func(*metav1.PartialObjectMetadataList) string) {
	// list serves objects of these sizes, and returns the names that were visited and the limits that were asked for.
	list := func(sizes []int, honoursLimit bool, mangle func(string) string) (names []string, limits []int, err error) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
			limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
			to, next := len(sizes), ""
			if limits = append(limits, limit); honoursLimit && from+limit < to {
				to, next = from+limit, strconv.Itoa(from+limit)
			}
			reply := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{Continue: next, RemainingItemCount: new(int64(len(sizes) - to))}}
			for i := from; i < to; i++ {
				reply.Items = append(reply.Items, metav1.PartialObjectMetadata{
					ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Annotations: map[string]string{"a": strings.Repeat("x", sizes[i])}},
				})
			}
			w.Header().Set("Content-Type", contentType)
			_, _ = fmt.Fprint(w, mangle(encode(reply)))
		}))
		defer server.Close()
		connector, err := NewConnector(&rest.Config{Host: server.URL}, 1)
		Expect(err).NotTo(HaveOccurred())
		connector.RetryReads = true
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
		Expect(limits).To(Equal([]int{500, 3, 3, 3, 3, 3, 15, 75}))
	})

	It("that is long is read in about sixteen pages, since each costs the server all that is left", func() {
		names, limits, err := list(make([]int, 16_000), true, whole)
		Expect(names, err).To(HaveLen(16_000))
		Expect(limits).To(And(HaveLen(17), HaveEach(BeElementOf(500, 1000))))
	})

	It("is read whole from a server that ignores the limit", func() {
		names, _, err := list(sizes, false, whole)
		Expect(names, err).To(HaveLen(len(sizes)))
	})

	It("is an error wherever it is broken off", func() {
		body := encode(&metav1.PartialObjectMetadataList{Items: []metav1.PartialObjectMetadata{
			{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}},
		}})
		read := func(length int) error {
			header := http.Header{"Content-Type": {contentType}}
			return new(page).read(request{}, &http.Response{Header: header, Body: io.NopCloser(strings.NewReader(body[:length]))})
		}
		Expect(read(len(body))).To(Succeed())
		for length := range len(body) {
			Expect(read(length)).NotTo(Succeed(), "with only %d bytes", length)
		}
	})

	It("is read again if it is broken off once, and gives nothing if it always is", func() {
		cuts := 1
		cutting := func(body string) string {
			if cuts--; cuts >= 0 {
				return body[:len(body)-3]
			}
			return body
		}
		names, _, err := list([]int{1, 1}, true, cutting)
		Expect(names, err).To(Equal([]string{"0", "1"}))
		cuts = 1 + faultRetries
		names, _, err = list([]int{1, 1}, true, cutting)
		Expect(err).To(HaveOccurred())
		Expect(names).To(BeEmpty())
	})
}, Entry("in JSON", runtime.ContentTypeJSON, inJSON), Entry("in protobuf", runtime.ContentTypeProtobuf, inProtobuf))
