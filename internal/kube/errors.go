package kube

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

var (
	// ErrNotFound means that the server has no object of that name. A 404 for a kind or a namespace is not this.
	ErrNotFound = errors.New("the object does not exist")
	// ErrStale means that the object is no longer as it was read, so it must be read and judged again.
	ErrStale = errors.New("the object changed after it was read")

	errReplaced = fmt.Errorf("%w: its name has another uid", ErrStale)
)

// WebhookBlocker is the kind of a blocker whose webhook configuration has not been found.
const WebhookBlocker = "Webhook"

// A webhook chooses the code of its denial and a policy's looks like a failed JSON Patch test, so these are told by
// the words that the server puts first. They are anchored, because the text after them can quote the object.
var (
	webhookDenied = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	webhookFailed = regexp.MustCompile(`^Internal error occurred: failed calling webhook "([^"]+)"`)
	policyDenied  = regexp.MustCompile(`^\S+ "[^"]*" is forbidden: ValidatingAdmissionPolicy '([^']+)'(?: with binding '([^']+)')? denied request`)
	rbacDenied    = regexp.MustCompile(`^\S+ (?:"[^"]*" )?is forbidden: User "[^"]+" cannot (\S+) resource`)
	secretField   = regexp.MustCompile(`^(data|type|immutable|metadata(\.[a-zA-Z]+)?)\b`)
)

func (c *Client) explain(r request, err error) error {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		e := Failf(v1alpha1.ReasonAPIUnavailable, "the API server did not answer a request to %s", r)
		e.Unsure = r.method != http.MethodGet
		return e
	}
	status := statusErr.ErrStatus
	if status.Details == nil {
		status.Details = &metav1.StatusDetails{}
	}
	if e := explainAdmission(r, status); e != nil {
		return e
	}
	switch code := status.Code; {
	case code == http.StatusNotFound:
		return explainNotFound(r, status)
	case code == http.StatusConflict && strings.Contains(status.Message, "UID in"):
		return errReplaced
	case code == http.StatusConflict:
		return ErrStale
	case code == http.StatusUnprocessableEntity && r.method == http.MethodPatch && len(status.Details.Causes) == 0:
		return ErrStale // A JSON Patch whose test failed or whose path is gone.
	case code == http.StatusForbidden && rbacDenied.MatchString(status.Message):
		return c.explainForbidden(r, status)
	case code == http.StatusGone:
		return errExpired(r)
	case code == http.StatusMethodNotAllowed:
		return Failf(v1alpha1.ReasonInvalidSpec, "the API server cannot %s: %s", r, quote(r, status))
	case code == http.StatusTooManyRequests, code == http.StatusUnauthorized, code == http.StatusRequestTimeout,
		code >= http.StatusInternalServerError:
		return explainUnavailable(r, status)
	default:
		return Failf(v1alpha1.ReasonAdmissionDenied, "the API server refused to %s: %s%s",
			r, quote(r, status), secretFields(r, status))
	}
}

func explainAdmission(r request, status metav1.Status) *Failure {
	said := quote(r, status)
	if m := webhookDenied.FindStringSubmatch(status.Message); m != nil {
		return Failf(v1alpha1.ReasonAdmissionDenied, "webhook %s refuses to %s: %s", m[1], r, said).
			With(v1alpha1.Blocker{Kind: WebhookBlocker, Name: m[1], Message: said})
	}
	if m := webhookFailed.FindStringSubmatch(status.Message); m != nil {
		return Failf(v1alpha1.ReasonWebhookUnavailable, "webhook %s does not answer: %s", m[1], said).
			With(v1alpha1.Blocker{Kind: WebhookBlocker, Name: m[1], Message: said})
	}
	if m := policyDenied.FindStringSubmatch(status.Message); m != nil {
		step := "satisfy the policy"
		if m[2] != "" {
			step += ", or delete " + PolicyBindings.Kind + " " + m[2]
		}
		return Failf(v1alpha1.ReasonAdmissionDenied, "policy %s refuses to %s; %s: %s", m[1], r, step, said).
			With(v1alpha1.Blocker{Kind: Policies.Kind, Name: m[1], Message: step + ": " + said})
	}
	if r.resource.Group != "" && strings.Contains(status.Message, "conversion webhook for") {
		crd := r.resource.GroupResource().String()
		return Failf(v1alpha1.ReasonWebhookUnavailable,
			"the conversion webhook of %s does not answer; restore it, or target the version that is stored: %s", crd, said).
			With(v1alpha1.Blocker{Kind: CRDs.Kind, Name: crd,
				Message: "its conversion webhook does not answer; restore it, or set spec.conversion.strategy to None"})
	}
	return nil
}

func explainNotFound(r request, status metav1.Status) error {
	switch details := status.Details; {
	case details.Kind == Namespaces.Resource && r.namespace != "" && !r.resource.Is(Namespaces) && details.Group == "":
		return Failf(v1alpha1.ReasonNamespaceMissing,
			"it is still stored, but its namespace is gone and the server refuses to change it; "+
				"create the namespace again: kubectl create namespace %s", r.namespace)
	case r.name != "" && details.Name == r.name:
		return ErrNotFound
	default:
		return Failf(v1alpha1.ReasonUnknownKind, "the API server does not serve %s in %s; check that its CRD is installed",
			r.resource.Resource, r.resource.GroupVersion())
	}
}

func (c *Client) explainForbidden(r request, status metav1.Status) error {
	if strings.HasPrefix(rbacDenied.FindStringSubmatch(status.Message)[1], "impersonate") {
		return Failf(v1alpha1.ReasonNotAllowed,
			"the operator may not impersonate %s; add it to the chart's impersonation.serviceAccountNames, or name another",
			c.account)
	}
	return Failf(v1alpha1.ReasonForbidden, "%s may not %s; grant it that right, or set serviceAccountName", c.account, r)
}

func explainUnavailable(r request, status metav1.Status) error {
	e := Failf(v1alpha1.ReasonAPIUnavailable, "the API server could not %s: %s", r, quote(r, status))
	e.Unsure = r.method != http.MethodGet && status.Code >= http.StatusInternalServerError
	e.RetryAfter = time.Duration(status.Details.RetryAfterSeconds) * time.Second
	if status.Code == http.StatusServiceUnavailable && r.resource.Group != "" {
		return e.With(v1alpha1.Blocker{Kind: APIServices.Kind, Name: APIServiceName(r.resource.GroupVersion()),
			Message: "answers 503; if it is an aggregated API, restore its server"})
	}
	return e
}

func errExpired(r request) error {
	return Failf(v1alpha1.ReasonAPIUnavailable, "the request to %s expired before it was complete", r)
}

// quote returns the server's own words, unless they concern a Secret.
func quote(r request, status metav1.Status) string {
	if r.resource.Is(Secrets) {
		return fmt.Sprintf("HTTP %d (the server's message is withheld, as it can quote the Secret)", status.Code)
	}
	return status.Message
}

// secretFields names the fields of a Secret that the server objected to.
func secretFields(r request, status metav1.Status) string {
	var fields []string
	for _, c := range status.Details.Causes {
		if field := secretField.FindString(c.Field); field != "" && !slices.Contains(fields, field) {
			fields = append(fields, field)
		}
	}
	if !r.resource.Is(Secrets) || len(fields) == 0 {
		return ""
	}
	return ", in field " + strings.Join(fields, ", ")
}

// String describes the request in RBAC's words: "patch jobs.batch in namespace shop".
func (r request) String() string {
	if r.verb == "" {
		return "discover " + r.path()
	}
	text := r.verb + " " + r.resource.GroupResource().String()
	if r.subresource != "" {
		text += "/" + r.subresource
	}
	switch {
	case r.namespace != "":
		text += " in namespace " + r.namespace
	case r.resource.Namespaced:
		text += " in all namespaces"
	}
	return text
}
