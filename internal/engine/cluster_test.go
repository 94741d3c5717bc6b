package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// item is a ConfigMap, Secret or Namespace.
type item struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string][]byte `json:"data,omitempty"`
}

func (i *item) copy() *item { return &item{i.TypeMeta, *i.DeepCopy(), maps.Clone(i.Data)} }

func (i *item) path() string { return strings.ToLower(i.Kind) + "s/" + i.Namespace + "/" + i.Name }

type event struct {
	Type   string `json:"type"`
	Object *item  `json:"object"`
}

type fault int

const (
	none fault = iota
	throttled
	failed
	denied
	// These let the request take effect first.
	timedOut
	replyLost
	slow
)

// cluster answers the engine's requests from memory, so that its logic can be driven on a clock that is not real. What
// a real server does is for the other suites to test.
type cluster struct {
	mu     sync.Mutex
	items  map[string]*item
	events []event
	grew   chan struct{}
	// script says what becomes of a request, and onWrite sees each write that lands, with the object as it was.
	script   func(*http.Request) fault
	onWrite  func(method string, before *item)
	requests int
}

func newCluster() *cluster {
	c := &cluster{items: map[string]*item{}, grew: make(chan struct{})}
	c.add("Namespace", "", "shop", nil)
	return c
}

func (c *cluster) add(kind, namespace, name string, fill func(*item)) *item {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &item{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind}, ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: types.UID(fmt.Sprint("uid-", len(c.events))), CreationTimestamp: metav1.Now().Rfc3339Copy(),
	}}
	if fill != nil {
		fill(o)
	}
	c.put(o)
	return o
}

// edit changes an incarnation, if it is still there.
func (c *cluster) edit(o *item, change func(*item)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.items[o.path()]; now != nil && now.UID == o.UID {
		now = now.copy()
		change(now)
		c.put(now)
	}
}

// now returns an incarnation as it is, or nil.
func (c *cluster) now(o *item) *item {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.items[o.path()]; now != nil && now.UID == o.UID {
		return now
	}
	return nil
}

func terminate(o *item) {
	if o.DeletionTimestamp == nil {
		o.DeletionTimestamp = new(metav1.Now().Rfc3339Copy())
	}
}

// put stores an object, or lets it go. It also empties a terminating namespace, and lets that go once it is empty.
func (c *cluster) put(o *item) {
	o.ResourceVersion = strconv.Itoa(len(c.events) + 1)
	inside := func(namespace string) []*item {
		return slices.DeleteFunc(c.sorted(), func(i *item) bool { return i.Namespace != namespace })
	}
	gone := o.DeletionTimestamp != nil && len(o.Finalizers) == 0 && (o.Kind != "Namespace" || len(inside(o.Name)) == 0)
	c.items[o.path()], c.events = o, append(c.events, event{"MODIFIED", o})
	if gone {
		c.events[len(c.events)-1].Type = "DELETED"
		delete(c.items, o.path())
	}
	close(c.grew)
	c.grew = make(chan struct{})
	if home := c.items["namespaces//"+o.Namespace]; gone && home != nil && home.DeletionTimestamp != nil && len(inside(o.Namespace)) == 0 {
		c.put(home.copy())
	} else if o.Kind == "Namespace" && o.DeletionTimestamp != nil {
		for _, content := range inside(o.Name) {
			if content.DeletionTimestamp == nil {
				content = content.copy()
				terminate(content)
				c.put(content)
			}
		}
	}
}

func (c *cluster) sorted() []*item {
	return slices.SortedFunc(maps.Values(c.items), func(a, b *item) int { return strings.Compare(a.path(), b.path()) })
}

func (c *cluster) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	c.requests++
	script := c.script
	c.mu.Unlock()
	f := none
	if script != nil {
		f = script(r)
	}
	switch f {
	case throttled:
		return refuse(apierrors.NewTooManyRequests("slow down", 1))
	case failed:
		return refuse(apierrors.NewInternalError(errors.New("leader changed")))
	case denied:
		return refuse(apierrors.NewBadRequest(`admission webhook "guard.example.com" denied the request`))
	case slow:
		select {
		case <-time.After(20 * time.Second):
		case <-r.Context().Done():
			return nil, r.Context().Err()
		}
	default:
	}
	reply, err := c.serve(r)
	switch f {
	case timedOut: // client-go would send this again by itself.
		reply, err = refuse(apierrors.NewServerTimeout(schema.GroupResource{}, "write", 1))
	case replyLost:
		return nil, errors.New("the connection broke")
	default:
	}
	return reply, err
}

const verbs = `"verbs":["delete","get","list","patch","watch"]`

func (c *cluster) serve(r *http.Request) (*http.Response, error) {
	switch r.URL.Path {
	case "/api/v1":
		return answer(http.StatusOK, json.RawMessage(`{"resources":[{"name":"configmaps","kind":"ConfigMap","namespaced":true,`+verbs+`},
			{"name":"secrets","kind":"Secret","namespaced":true,`+verbs+`},{"name":"namespaces","kind":"Namespace",`+verbs+`}]}`))
	case "/api":
		return answer(http.StatusOK, json.RawMessage(`{"items":[{"versions":[{"version":"v1","resources":[
			{"resource":"configmaps","responseKind":{"kind":"ConfigMap"},"scope":"Namespaced",`+verbs+`},
			{"resource":"secrets","responseKind":{"kind":"Secret"},"scope":"Namespaced",`+verbs+`},
			{"resource":"namespaces","responseKind":{"kind":"Namespace"},"scope":"Cluster",`+verbs+`}]}]}]}`))
	case "/apis":
		return answer(http.StatusOK, json.RawMessage(`{"items":[{"metadata":{"name":"apps"}}]}`))
	}
	parts, namespace := strings.Split(r.URL.Path[strings.Index(r.URL.Path, "/v1")+3:], "/")[1:], ""
	if len(parts) == 0 {
		return refuse(apierrors.NewNotFound(schema.GroupResource{}, ""))
	} else if len(parts) > 2 {
		namespace, parts = parts[1], parts[2:]
	}
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	wanted := func(o *item) bool {
		return strings.HasPrefix(o.path(), parts[0]+"/") && (namespace == "" || o.Namespace == namespace) && selector.Matches(labels.Set(o.Labels))
	}
	if r.URL.Query().Has("watch") {
		return c.watch(r, wanted), nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(parts) == 1 {
		return answer(http.StatusOK, map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(c.events))},
			"items": slices.DeleteFunc(c.sorted(), func(o *item) bool { return !wanted(o) })})
	}
	o := c.items[parts[0]+"/"+namespace+"/"+parts[1]]
	if o == nil {
		return refuse(apierrors.NewNotFound(schema.GroupResource{Resource: parts[0]}, parts[1]))
	}
	if r.Method == http.MethodGet {
		return answer(http.StatusOK, o)
	}
	return c.write(r, o)
}

func (c *cluster) write(r *http.Request, before *item) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	after, dry := before.copy(), r.URL.Query().Has("dryRun")
	if r.Method == http.MethodDelete {
		var options metav1.DeleteOptions
		if err := json.Unmarshal(body, &options); err != nil {
			return nil, err
		}
		if *options.Preconditions.UID != before.UID {
			return refuse(apierrors.NewConflict(schema.GroupResource{}, before.Name, errors.New("the UID in the precondition differs")))
		}
		after.ResourceVersion, dry = *options.Preconditions.ResourceVersion, len(options.DryRun) > 0
		terminate(after)
	} else {
		patch, _ := jsonpatch.DecodePatch(body)
		document, err := json.Marshal(before)
		if err == nil {
			document, err = patch.Apply(document)
		}
		if after = new(item); err != nil || json.Unmarshal(document, after) != nil {
			return refuse(apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "", 0, false))
		}
	}
	if after.ResourceVersion != before.ResourceVersion {
		return refuse(apierrors.NewConflict(schema.GroupResource{}, before.Name, errors.New("it has been modified")))
	}
	if !dry {
		if c.onWrite != nil {
			c.onWrite(r.Method, before)
		}
		c.put(after)
	}
	if r.Method == http.MethodDelete && len(after.Finalizers) == 0 && after.Kind != "Namespace" {
		return answer(http.StatusOK, metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Details: &metav1.StatusDetails{UID: after.UID}})
	}
	return answer(http.StatusOK, after)
}

func (c *cluster) watch(r *http.Request, wanted func(*item) bool) *http.Response {
	reader, writer := io.Pipe()
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	go func() {
		defer writer.Close()
		for end := time.After(40 * time.Second); ; {
			c.mu.Lock()
			events, grew := c.events[next:], c.grew
			c.mu.Unlock()
			for _, e := range events {
				if next++; !wanted(e.Object) {
					continue
				}
				if err := json.NewEncoder(writer).Encode(e); err != nil {
					return
				}
			}
			select {
			case <-grew:
			case <-end:
				return
			case <-r.Context().Done():
				return
			}
		}
	}()
	return &http.Response{StatusCode: http.StatusOK, Body: reader}
}

func answer(code int, value any) (*http.Response, error) {
	body, err := json.Marshal(value)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func refuse(refusal *apierrors.StatusError) (*http.Response, error) {
	status := refusal.ErrStatus
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	reply, err := answer(int(status.Code), status)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		reply.Header.Set("Retry-After", "1")
	}
	return reply, err
}
