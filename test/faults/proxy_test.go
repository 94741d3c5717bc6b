package faults

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	. "excise.dev/excise/test/support"
)

type fault int

const (
	none fault = iota
	throttled
	serverError
	// timedOut and replyLost let the request take effect first.
	timedOut
	replyLost
	slow
	// expired ends a list at a continuation, or a watch at its start.
	expired
	// cut breaks a watch after a moment.
	cut
)

// request is what a plan is told of a request.
type request struct {
	*http.Request
	watch, continues, write, status, impersonated bool
}

// isDryRun is for a DELETE, which says so in its body.
func (r request) isDryRun() bool {
	body, _ := io.ReadAll(r.Body) // A request that was cut off goes on as that.
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(`"dryRun"`))
}

// plan says what becomes of a request. The hook, if any, runs once the server has answered, before the reply is passed on.
type plan func(request) (f fault, hook func())

// proxy stands between the operator and the API server. It cuts lists into small pages, so that they have continuations.
type proxy struct {
	plan    atomic.Pointer[plan]
	forward *httputil.ReverseProxy

	// serving is held for reading while the server has a request, other than a watch.
	serving sync.RWMutex

	mu      sync.Mutex
	watches []context.CancelFunc
}

func newProxy() *proxy {
	server, err := url.Parse(Cluster.Config.Host)
	Expect(err).NotTo(HaveOccurred())
	p := &proxy{forward: httputil.NewSingleHostReverseProxy(server)}
	p.forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(Cluster.Config))
	Expect(err).NotTo(HaveOccurred())
	p.forward.FlushInterval, p.forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	p.follow(func(request) (fault, func()) { return none, nil })
	return p
}

func (p *proxy) follow(next plan) { p.plan.Store(&next) }

// breakWatches ends the open watches on targets.
func (p *proxy) breakWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, end := range p.watches {
		end()
	}
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	req := request{
		Request: r, watch: query.Has("watch"), continues: query.Has("continue"), status: strings.HasSuffix(r.URL.Path, "/status"),
		write: r.Method == http.MethodPatch || r.Method == http.MethodDelete, impersonated: r.Header.Get("Impersonate-User") != "",
	}
	if req.impersonated && query.Has("limit") {
		query.Set("limit", "7")
		r.URL.RawQuery = query.Encode()
	}
	f, hook := (*p.plan.Load())(req)
	switch {
	case f == throttled:
		w.Header().Set("Retry-After", "1")
		refuse(w, apierrors.NewTooManyRequests("slow down", 1))
	case f == serverError:
		refuse(w, apierrors.NewInternalError(errors.New("etcdserver: leader changed")))
	case f == expired && req.watch:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"type":"ERROR","object":%s}`, encode(apierrors.NewResourceExpired("too old resource version")))
	case f == expired && req.continues:
		refuse(w, apierrors.NewResourceExpired("the continue parameter is too old"))
	case req.watch:
		ctx, end := context.WithCancel(r.Context())
		defer end()
		if f != none {
			time.AfterFunc(300*time.Millisecond, end)
		}
		if req.impersonated {
			p.mu.Lock()
			p.watches = append(p.watches, end)
			p.mu.Unlock()
		}
		p.forward.ServeHTTP(w, r.WithContext(ctx))
	default:
		p.relay(w, r, f, hook)
	}
}

func (p *proxy) relay(w http.ResponseWriter, r *http.Request, f fault, hook func()) {
	if f == slow {
		time.Sleep(400 * time.Millisecond)
	}
	reply := httptest.NewRecorder()
	p.serve(reply, r)
	if hook != nil {
		hook()
	}
	switch f {
	case replyLost:
		panic(http.ErrAbortHandler)
	case timedOut:
		refuse(w, apierrors.NewTimeoutError("the request did not complete in time", 0))
	default:
		maps.Copy(w.Header(), reply.Header())
		w.WriteHeader(reply.Code)
		_, _ = w.Write(reply.Body.Bytes())
	}
}

func (p *proxy) serve(w http.ResponseWriter, r *http.Request) {
	p.serving.RLock()
	defer p.serving.RUnlock()
	p.forward.ServeHTTP(w, r)
}

func encode(err *apierrors.StatusError) []byte {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	body, encodeErr := json.Marshal(err.ErrStatus)
	Expect(encodeErr).NotTo(HaveOccurred())
	return body
}

func refuse(w http.ResponseWriter, err *apierrors.StatusError) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(err.ErrStatus.Code))
	_, _ = w.Write(encode(err))
}
