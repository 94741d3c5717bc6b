package kube

import (
	"bufio"
	"bytes"
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
)

// FuzzPage checks that a page never holds more than was sent, and that JSON which was broken off is never taken for whole.
func FuzzPage(f *testing.F) {
	f.Add([]byte(`{"metadata":{"continue":"a"},"items":[{},{"metadata":{"name":"a"}}]}`))
	f.Add([]byte("k8s\x00\x0a\x00\x12\x06\x0a\x00\x12\x02\x0a\x00"))
	f.Fuzz(func(t *testing.T, body []byte) {
		g := NewWithT(t)
		var inProtobuf, inJSON, short page
		_ = inProtobuf.readProtobuf(bufio.NewReader(bytes.NewReader(body)))
		g.Expect(inProtobuf.bytes).To(BeNumerically("<=", len(body)))
		decoder := json.NewDecoder(bytes.NewReader(body))
		if inJSON.readJSON(decoder) == nil {
			g.Expect(short.readJSON(json.NewDecoder(bytes.NewReader(body[:decoder.InputOffset()-1])))).NotTo(Succeed())
		}
	})
}
