package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// watchLifetime is short because the server authorizes a watch only when it starts: a right that was revoked is
// noticed when the watch is renewed.
const watchLifetime = 45 * time.Second

// ErrRelist means that a watch cannot go on from its resourceVersion.
var ErrRelist = errors.New("the watch must start again from a list")

// Stream is an open watch.
type Stream struct {
	client *Client
	query  Query
	reply  *http.Response
	read   func(*metav1.WatchEvent) error
	cancel context.CancelFunc
}

// Watch opens a watch that starts after resourceVersion. It does not count against the limit on requests.
func (c *Client) Watch(ctx context.Context, q Query, resourceVersion string) (*Stream, error) {
	lifetime := wait.Jitter(watchLifetime, 0.3)
	r := q.request("watch", q.Detail.accept(q.Resource, ""))
	r.params.Set("watch", "true")
	r.params.Set("allowWatchBookmarks", "true")
	r.params.Set("resourceVersion", resourceVersion)
	r.params.Set("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds())))
	var reply *http.Response
	ctx, cancel := context.WithTimeout(ctx, lifetime+requestTimeout)
	err := c.retry(ctx, r, func() (err error) {
		reply, err = c.open(ctx, r) //nolint:bodyclose // Close does.
		if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
			return ErrRelist
		}
		return c.explain(r, err, false)
	})
	if err != nil {
		cancel()
		return nil, err
	}
	s := &Stream{client: c, query: q, reply: reply, cancel: cancel}
	if isProtobuf(reply) {
		frames := protobuf.LengthDelimitedFramer.NewFrameReader(reply.Body)
		decoder := streaming.NewDecoder(frames, protobuf.NewRawSerializer(scheme.Scheme, scheme.Scheme))
		s.read = func(event *metav1.WatchEvent) error {
			_, _, err := decoder.Decode(nil, event)
			return err
		}
	} else {
		decoder := json.NewDecoder(reply.Body)
		s.read = func(event *metav1.WatchEvent) error { return decoder.Decode(event) }
	}
	return s, nil
}

// Next waits for an event. It returns io.EOF when the watch has ended or broken, and can be opened again.
func (s *Stream) Next(ctx context.Context) (watch.EventType, *Object, error) {
	var event metav1.WatchEvent
	if s.read(&event) != nil {
		return "", nil, io.EOF
	}
	change := watch.EventType(event.Type)
	object, err := unwrap(event.Object.Raw, isProtobuf(s.reply))
	if err != nil || change == watch.Error {
		return "", nil, ErrRelist
	}
	detail := s.query.Detail
	if change == watch.Deleted || change == watch.Bookmark {
		detail = Detail{}
	}
	o, err := s.client.decodeFairly(ctx, s.query.Resource, detail, object)
	if err != nil {
		return "", nil, ErrRelist
	}
	return change, o, nil
}

// Close ends the watch.
func (s *Stream) Close() {
	s.cancel()
	_ = s.reply.Body.Close()
}
