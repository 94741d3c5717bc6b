// Package kube sends every request that concerns a target, as a ServiceAccount, and says what the reply means.
//
// It is also the boundary for Secret values: objects leave it without them, errors about a Secret leave it without
// the server's text, and client-go is given no logger to write bodies or warnings to.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"excise.dev/excise/api/v1alpha1"
)

// FieldManager is the name under which Excise writes.
const FieldManager = "excise"

const (
	// requestTimeout outlasts the 30 seconds that a webhook may take, so the server gets to name the webhook.
	requestTimeout = 40 * time.Second
	// replyGrace is how long a request that is on its way may still be answered after its work was stopped.
	replyGrace = 2 * time.Second
	// throttleRetries is how often a request obeys Retry-After before the wait is left to the caller.
	throttleRetries = 2
)

// Account is the ServiceAccount that a removal runs as. The zero value impersonates nobody: it is whoever the
// connection authenticates.
type Account struct {
	Namespace, Name string
	// ConfinedTo, if set, is the only namespace that the account may be used in, whatever its RBAC allows.
	ConfinedTo string
}

// User is the account's name as the API server knows it.
func (a Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// Tenant is the namespace of the removals that run as the account.
func (a Account) Tenant() string { return cmp.Or(a.ConfinedTo, a.Namespace) }

func (a Account) String() string {
	if a.Name == "" {
		return "your account"
	}
	return "ServiceAccount " + a.Namespace + "/" + a.Name
}

// Connector holds the connection and the limit on requests that all accounts share.
type Connector struct {
	rest    *rest.RESTClient
	limiter *limiter
	agent   string

	listWorked, listFailed atomic.Bool
}

// NewConnector prepares impersonated requests, of which concurrency may be active at once.
func NewConnector(config *rest.Config, concurrency int) (*Connector, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.DisableCompression = true
	config.ContentType = acceptJSON
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("preparing the API client: %w", err)
	}
	return &Connector{rest: client, limiter: newLimiter(concurrency), agent: config.UserAgent}, nil
}

// Client sends requests as one account.
type Client struct {
	connector *Connector
	account   Account
	agent     string
	// share keeps one removal from queueing more requests than there are slots.
	share  *semaphore.Weighted
	tenant *tenant
}

// As returns a client that impersonates account. The purpose goes into the user agent, and so into the audit log.
func (c *Connector) As(account Account, purpose string) *Client {
	return &Client{connector: c, account: account, agent: c.agent + " (" + purpose + ")",
		share: semaphore.NewWeighted(c.limiter.size), tenant: c.limiter.tenantOf(account)}
}

// Account returns whom the client impersonates.
func (c *Client) Account() Account { return c.account }

type request struct {
	method string
	// verb is the RBAC verb, or empty for discovery.
	verb string
	// root is the whole path of a request for the catalog.
	root        string
	resource    Resource
	namespace   string
	name        string
	subresource string
	accept      string
	contentType string
	params      url.Values
	body        []byte
}

func objectRequest(method, verb string, r Resource, o *Object, d Detail) request {
	return request{method: method, verb: verb, resource: r, namespace: o.Namespace, name: o.Name, accept: d.accept(r, "")}
}

func (r request) path() string {
	if r.root != "" {
		return r.root
	}
	root := "/apis"
	if r.resource.Group == "" {
		root = "/api"
	}
	scope := ""
	if r.namespace != "" {
		scope = "namespaces/" + r.namespace
	}
	return path.Join(root, r.resource.Group, r.resource.Version, scope, r.resource.Resource, r.name, r.subresource)
}

func (c *Client) build(r request) (*rest.Request, error) {
	if home := c.account.ConfinedTo; home != "" && r.verb != "" && r.namespace != home {
		return nil, Failf(v1alpha1.ReasonNotAllowed, "%s is used only in namespace %s", c.account, home)
	}
	for _, segment := range []string{r.namespace, r.name} {
		if len(rest.IsValidPathSegmentName(segment)) > 0 {
			return nil, Failf(v1alpha1.ReasonInvalidSpec, "%q is not a name", segment)
		}
	}
	req := c.connector.rest.Verb(r.method).AbsPath(r.path()).MaxRetries(throttleRetries).
		SetHeader("User-Agent", c.agent).
		SetHeader("Accept", r.accept)
	if r.method != http.MethodGet {
		req.MaxRetries(0) // client-go would also replay a write after a 5xx, and so hide that the first may have landed.
	}
	if c.account.Name != "" {
		req.SetHeader(transport.ImpersonateUserHeader, c.account.User())
	}
	for name := range r.params {
		req.Param(name, r.params.Get(name))
	}
	if r.body != nil {
		req.SetHeader("Content-Type", r.contentType).Body(r.body)
	}
	return req, nil
}

// do sends one request and returns the reply. A write that was throttled, and so did not land, is sent again.
func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	for retries := 0; ; retries++ {
		var body []byte
		err := c.send(ctx, r, func(ctx context.Context, req *rest.Request) (err error) {
			result := req.Do(ctx)
			if err = result.Error(); err == nil {
				body, err = result.Raw()
			}
			return err
		})
		failure, _ := errors.AsType[*Failure](err)
		if failure == nil || r.method == http.MethodGet || failure.Unsure || failure.RetryAfter == 0 || retries == throttleRetries {
			return body, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(failure.RetryAfter):
		}
	}
}

// send has exchange make a request. Once ctx has ended no request starts, but a write that is on its way gets a
// moment to be answered, so that a removal which is suspended or shut down knows what it did.
func (c *Client) send(ctx context.Context, r request, exchange func(context.Context, *rest.Request) error) error {
	req, err := c.build(r)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	release, err := c.connector.limiter.acquire(ctx, c.share, c.tenant)
	if err != nil {
		return err
	}
	defer release()

	sending, cancel := context.WithTimeout(silenced(context.WithoutCancel(ctx)), requestTimeout)
	defer cancel()
	grace := replyGrace
	if r.method == http.MethodGet {
		grace = 0
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()

	if err := exchange(sending, req); err != nil {
		return c.explain(r, err)
	}
	return nil
}

// silenced hides the logger from client-go, which at high verbosity logs whole requests and replies.
func silenced(ctx context.Context) context.Context {
	return logr.NewContext(ctx, logr.Discard())
}
