package kube

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestOnlyWhatCannotLandTwiceIsSentAgain(t *testing.T) {
	for _, c := range []struct {
		name, verb string
		dryRun     bool
		code, sent int
	}{
		{"a throttled read", "get", false, 429, 1 + throttleRetries},
		{"a throttled write", "create", false, 429, 1 + throttleRetries},
		{"a read that fails", "get", false, 502, 1 + faultRetries},
		{"a dry run that fails", "patch", true, 500, 1 + faultRetries},
		{"a write that fails", "patch", false, 500, 1},
		{"a read that is refused", "get", false, 403, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := NewWithT(t)
			sent, last := 0, time.Time{}
			connector, err := NewConnector(&rest.Config{Host: "http://cluster.invalid", Transport: roundTripper(
				func(*http.Request) (*http.Response, error) {
					g.Expect(time.Since(last)).To(BeNumerically(">=", 2*time.Second), "%s obeys Retry-After", c.name)
					sent, last = sent+1, time.Now()
					return &http.Response{StatusCode: c.code, Header: http.Header{"Retry-After": {"2"}}, Body: io.NopCloser(strings.NewReader("no"))}, nil
				})}, 1)
			g.Expect(err).NotTo(HaveOccurred())
			connector.RetryReads = true
			r := newRequest(c.verb, Pods, types.NamespacedName{Name: "a"}, Detail{})
			_, err = connector.As(Account{}, "test").write(t.Context(), r, nil, c.dryRun)
			g.Expect(err).To(HaveOccurred())
			g.Expect(sent).To(Equal(c.sent), c.name)
		})
	}
}

func TestALoginDoesNotCountAgainstARequestsTimeAndIsNotRepeated(t *testing.T) {
	g := NewWithT(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/silent") {
			<-r.Context().Done()
		}
		_, _ = fmt.Fprint(w, `{"metadata":{"name":"a"}}`)
	}))
	defer server.Close()
	const timeout = 500 * time.Millisecond
	logins := 0
	get := func(name string, login func() error) error {
		connector, err := NewConnector(&rest.Config{Host: server.URL, WrapTransport: func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				logins++
				if err := login(); err != nil {
					return nil, err
				}
				return next.RoundTrip(r)
			})
		}}, 1)
		g.Expect(err).NotTo(HaveOccurred())
		connector.timeout, connector.RetryReads = timeout, true
		_, err = connector.As(Account{}, "test").Get(t.Context(), Pods, types.NamespacedName{Name: name}, Detail{})
		return err
	}
	g.Expect(get("a", func() error { time.Sleep(2 * timeout); return nil })).To(Succeed())
	g.Expect(get("a", func() error { return errors.New("login denied") })).To(MatchError(ContainSubstring("login denied")))
	g.Expect(get("silent", func() error { return nil })).To(MatchError(ContainSubstring("did not answer")))
	g.Expect(logins).To(Equal(3))
}
