package kube

import (
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

func TestAReplyIsKeptOnlyWhileItCanStandForTheNext(t *testing.T) {
	// Each step is a verb and a name, which chooses the server's reply.
	for _, c := range []struct {
		name, steps string
		sent        int
	}{
		{"a read", "get:a get:a get:b", 2},
		{"a dry run", "try:a try:a", 1},
		{"a refusal", "get:forbidden get:forbidden get:absent get:absent", 2},
		{"a fault", "get:faulty get:faulty", 2},
		{"a large reply", "get:large get:large", 2},
		{"another account's", "get:a as:a", 2},
		{"a read before a write", "get:a patch:b get:a get:a", 4},
		{"a write", "patch:a patch:a", 2},
		{"a read of what a dry run finds changed", "get:changed get:a try:changed get:changed get:a", 4},
		{"a read before they are turned off", "get:a off: get:a", 2},
	} {
		g, sent := NewWithT(t), 0
		large := strings.Repeat(" ", replyRoom/replyShare) + "{}"
		connector, err := NewConnector(&rest.Config{Host: "http://cluster.invalid", Transport: roundTripper(
			func(r *http.Request) (*http.Response, error) {
				sent++
				code, body := http.StatusOK, "{}"
				switch name := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]; {
				case name == "large":
					body = large
				case name == "changed" && r.Method == http.MethodPatch:
					code = http.StatusConflict
				case name == "forbidden" || name == "absent" || name == "faulty":
					code = map[string]int{"forbidden": 403, "absent": 404, "faulty": 500}[name]
				}
				return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader(body))}, nil
			})}, 1)
		g.Expect(err).NotTo(HaveOccurred())
		connector.KeepReplies(true)
		for step := range strings.FieldsSeq(c.steps) {
			verb, name, _ := strings.Cut(step, ":")
			client, key := connector.As(Account{}, "test"), types.NamespacedName{Name: name}
			switch verb {
			case "off":
				connector.KeepReplies(false)
			case "try", "patch":
				_, _ = client.write(t.Context(), newRequest("patch", Pods, key, Detail{}), []byte("[]"), verb == "try")
			case "as":
				client = connector.As(Account{Namespace: "n", Name: "other"}, "test")
				fallthrough
			default:
				reply, err := client.do(t.Context(), newRequest("get", Pods, key, Detail{}))
				g.Expect(err != nil).To(Equal(name == "forbidden" || name == "absent" || name == "faulty"), "%s: %v", step, err)
				isLarge := string(reply.Bytes) == large
				g.Expect(isLarge).To(Equal(name == "large"), step)
			}
		}
		g.Expect(sent).To(Equal(c.sent), c.name)
	}
}
