package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

// watchLifetime is short because the server authorizes a watch only when it starts: a right that was revoked is
// noticed when the watch is renewed.
const watchLifetime = 45 * time.Second

// ErrRelist means that a watch cannot go on from its resourceVersion.
var ErrRelist = errors.New("the watch must start again from a list")

// Stream is an open watch.
type Stream struct {
	client  *Client
	query   Query
	body    io.Closer
	decoder *json.Decoder
	cancel  context.CancelFunc
}

// Watch opens a watch that starts after resourceVersion. It does not count against the limit on requests.
func (c *Client) Watch(ctx context.Context, q Query, resourceVersion string) (*Stream, error) {
	lifetime := wait.Jitter(watchLifetime, 0.3)
	r := q.request("watch", q.Detail.inJSON().accept(q.Resource, ""))
	r.params.Set("watch", "true")
	r.params.Set("allowWatchBookmarks", "true")
	r.params.Set("resourceVersion", resourceVersion)
	r.params.Set("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds())))
	req, err := c.build(r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(silenced(ctx), lifetime+requestTimeout)
	body, err := req.Stream(ctx)
	if err != nil {
		cancel()
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			return nil, ErrRelist
		}
		return nil, c.explain(r, err)
	}
	return &Stream{client: c, query: q, body: body, decoder: json.NewDecoder(body), cancel: cancel}, nil
}

// Next waits for an event. It returns io.EOF when the watch has ended or broken, and can be opened again.
func (s *Stream) Next(ctx context.Context) (watch.EventType, *Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if s.decoder.Decode(&event) != nil {
		return "", nil, io.EOF
	}
	if event.Type == watch.Error {
		return "", nil, ErrRelist
	}
	detail := s.query.Detail
	if event.Type == watch.Deleted || event.Type == watch.Bookmark {
		detail = Detail{}
	}
	o, err := s.client.decodeInTurn(ctx, s.query.Resource, detail, event.Object)
	if err != nil {
		return "", nil, ErrRelist
	}
	return event.Type, o, nil
}

// Close ends the watch.
func (s *Stream) Close() {
	s.cancel()
	_ = s.body.Close()
}
