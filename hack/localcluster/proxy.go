package localcluster

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

// Proxy stands for the way to a cluster that is far off. It delays each request, and records it.
type Proxy struct {
	*httptest.Server

	mu       sync.Mutex
	requests Requests
	// deepest is the greatest Depth of the requests that have been answered.
	deepest int
}

// Request is one that went through a Proxy.
type Request struct {
	Method, URI, Accept string
	Body                [sha256.Size]byte
	// Depth is the longest run of requests, each sent after the reply to the one before, that ends with this one.
	Depth int
}

func (r Request) String() string { return fmt.Sprintf("%s %s as %s", r.Method, r.URI, r.Accept) }

// Requests are in the order of their arrival.
type Requests []Request

// Repeats returns those that were sent before, with the same body and for a reply of the same form.
func (all Requests) Repeats() (repeats []string) {
	seen := map[Request]bool{}
	for _, r := range all {
		r.Depth = 0
		if seen[r] {
			repeats = append(repeats, r.String())
		}
		seen[r] = true
	}
	return repeats
}

// Depth is how many round trips were made one after another.
func (all Requests) Depth() (depth int) {
	for _, r := range all {
		depth = max(depth, r.Depth)
	}
	return depth
}

// StartProxy listens on loopback with the API server's certificate, so a client needs only --server. The caller closes it.
func (c *Cluster) StartProxy(delay time.Duration) (*Proxy, error) {
	server, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(c.CertPEM, c.KeyPEM)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.ErrorLog = log.New(io.Discard, "", 0) // A client may hang up.
	forward.Transport, err = rest.TransportFor(&rest.Config{TLSClientConfig: c.Config.TLSClientConfig, DisableCompression: true})
	if err != nil {
		return nil, err
	}
	p := &Proxy{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // The server refuses what was broken off.
		request.Body = io.NopCloser(bytes.NewReader(body))
		depth := p.arrive(Request{
			Method: request.Method, URI: request.RequestURI, Accept: request.Header.Get("Accept"), Body: sha256.Sum256(body),
		})
		defer p.leave(depth)
		time.Sleep(delay)
		forward.ServeHTTP(w, request)
	}))
	p.EnableHTTP2, p.TLS = true, &tls.Config{Certificates: []tls.Certificate{certificate}}
	p.Config.ErrorLog = forward.ErrorLog
	p.StartTLS()
	return p, nil
}

func (p *Proxy) arrive(r Request) (depth int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Depth = p.deepest + 1
	p.requests = append(p.requests, r)
	return r.Depth
}

func (p *Proxy) leave(depth int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deepest = max(p.deepest, depth)
}

// Requests returns all that it has been sent.
func (p *Proxy) Requests() Requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}
