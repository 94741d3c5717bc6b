package kube

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http"
	"sync"
)

const (
	// replyRoom bounds the replies that are kept. Each may take one part in replyShare of the room that is left, so that
	// the pages of a long list leave room for the small replies, which are the ones that are asked for again.
	replyRoom  = 16 << 20
	replyShare = 16
)

// replies are the answers that a command has had while it changes nothing.
type replies struct {
	mu sync.Mutex
	// byPath is nil while none are kept.
	byPath map[string]map[question]*answer
	room   int
}

// question is what tells the requests for one path apart.
type question struct {
	account             Account
	method, uri, accept string
	body                [sha256.Size]byte
}

type answer struct {
	// known is closed once the request has ended. Only a reply that is kept has a status.
	known  chan struct{}
	status int
	header http.Header
	body   []byte
}

// KeepReplies has a read or dry run that was sent before get the same reply, without a request. That is for a command
// which only looks, or previews: its parts ask the same questions, and the cluster may be far away. It must be turned off
// before anything waits for a change or relies on what it reads for a write. The first real write turns it off too.
func (c *Connector) KeepReplies(keep bool) { c.replies.keep(keep) }

func (m *replies) keep(keep bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !keep {
		m.byPath = nil
	} else if m.byPath == nil {
		m.byPath, m.room = map[string]map[question]*answer{}, replyRoom
	}
}

// exchange sends a request, unless its reply is known.
func (c *Client) exchange(r request, req *http.Request) (*http.Response, error) {
	m := &c.connector.replies
	a, first := m.answerFor(c.account, r, req)
	if a == nil {
		return c.connector.http.Do(req)
	}
	if first {
		defer close(a.known)
		reply, err := c.connector.http.Do(req)
		if err != nil {
			return nil, err
		}
		return reply, m.take(a, r, reply)
	}
	select {
	case <-a.known:
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	if a.status == 0 {
		return c.connector.http.Do(req)
	}
	return &http.Response{StatusCode: a.status, Header: a.header, Body: io.NopCloser(bytes.NewReader(a.body))}, nil
}

// answerFor returns nil for a request whose reply is not to be kept. With first, the caller is the one to send it.
func (m *replies) answerFor(account Account, r request, req *http.Request) (a *answer, first bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isReview := r.verb == ""
	if r.method != http.MethodGet && !r.dryRun && !isReview {
		m.byPath = nil
	}
	if m.byPath == nil || r.verb == "watch" {
		return nil, false
	}
	path, q := r.objectPath(), question{account, r.method, req.URL.RequestURI(), r.accept, sha256.Sum256(r.body)}
	if a = m.byPath[path][q]; a != nil {
		return a, false
	}
	if m.byPath[path] == nil {
		m.byPath[path] = map[question]*answer{}
	}
	a = &answer{known: make(chan struct{})}
	m.byPath[path][q] = a
	return a, true
}

// forget drops what is known of a request's object, whose reply has turned out to be broken or out of date.
func (m *replies) forget(r request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byPath, r.objectPath())
}

func (r request) objectPath() string {
	r.subresource = ""
	return r.path()
}

// take keeps a reply that would be the same the next time, and is small enough. The reply can still be read.
func (m *replies) take(a *answer, r request, reply *http.Response) error {
	m.mu.Lock()
	most, failed := m.room/replyShare, reply.StatusCode >= http.StatusMultipleChoices
	m.mu.Unlock()
	if failed && r.dryRun { // The object may have changed, and then its sender reads it again.
		m.forget(r)
	}
	if failed && reply.StatusCode != http.StatusForbidden && reply.StatusCode != http.StatusNotFound {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, int64(most)))
	if err != nil {
		reply.Body.Close()
		return err
	}
	reply.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), reply.Body), reply.Body}
	if len(body) < most {
		m.mu.Lock()
		defer m.mu.Unlock()
		a.status, a.header, a.body, m.room = reply.StatusCode, reply.Header, body, m.room-cap(body)
	}
	return nil
}
