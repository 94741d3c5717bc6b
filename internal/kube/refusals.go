package kube

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

// The kinds of blocker that have no Resource here.
const (
	// WebhookBlocker is a webhook whose configuration has not been found.
	WebhookBlocker = "Webhook"
	// MutatingPolicyKind is served in different versions by the servers in use.
	MutatingPolicyKind = "MutatingAdmissionPolicy"
)

// A webhook chooses the code of its denial and a policy's looks like a failed JSON Patch test, so these are told by
// the words that the server puts first. They are anchored, because the text after them can quote the object.
var (
	webhookDenied = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	webhookFailed = regexp.MustCompile(`^Internal error occurred: failed calling webhook "([^"]+)"`)
	policyDenied  = regexp.MustCompile(`^(?:\S+ (?:"[^"]*" )?is forbidden: )?` +
		`(ValidatingAdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding '([^']+)')? denied request`)
)

// What storage reports comes with code 500 and no reason, like a passing fault, so it too is told by its words.
var (
	versionGone      = regexp.MustCompile(`request to convert CR from an invalid group/version: ([\w.-]+)/([\w-]+)`)
	conversionFailed = regexp.MustCompile(`conversion webhook for ([\w.-]+)/[\w-]+, Kind=(\w+)`)
	tooLarge         = regexp.MustCompile(`etcdserver: request is too large|message larger than max`)
	// These are a wrong or missing key. A KMS plugin that is down says something else, and may come back.
	undecryptable = regexp.MustCompile(`identity transformer tried to read encrypted data|no matching prefix found|` +
		`no matching key was found|does not match any of the supported transformers|message authentication failed|` +
		`invalid padding on input|invalid PKCS7 data|output array was not large enough`)
	storageKey = regexp.MustCompile(`(?:transform key "|Key: )/[^", ]*/([^", /]+)/([^", /]+)`)
)

func explainAdmission(r request, status metav1.Status) *Failure {
	if e := admissionFailure(status.Message, r.String(), quote(r, status)); e != nil {
		return e
	}
	if r.resource.Group != "" && strings.Contains(status.Message, "conversion webhook for") {
		return conversionFailure(r.resource, status.Message)
	}
	return nil
}

func conversionFailure(r Resource, said string) *Failure {
	crd := r.GroupResource().String()
	return Failf(v1alpha1.ReasonWebhookUnavailable,
		"the conversion webhook of %s does not answer; restore it, or target the version that is stored: %s", crd, said).
		Because(Finding{Kind: CRDs.Kind, Name: crd,
			Problem: "its conversion webhook does not answer", Cure: "restore it, or set spec.conversion.strategy to None"})
}

func versionFailure(r Resource, stored, action string) *Failure {
	return unreadable(action, Finding{Kind: CRDs.Kind, Name: r.GroupResource().String(),
		Problem: "objects are stored as " + stored + ", which it no longer has",
		Cure:    "add version " + stored + " to its spec.versions again"})
}

func unreadable(action string, f Finding) *Failure {
	return Failf(v1alpha1.ReasonUnreadable, "the API server cannot %s, because of %s: %s", action, f.Subject(), f.Message()).Because(f)
}

// admissionFailure takes only names from message. Of the server's words it shows said.
func admissionFailure(message, action, said string) *Failure {
	if m := webhookDenied.FindStringSubmatch(message); m != nil {
		return Failf(v1alpha1.ReasonAdmissionDenied, "webhook %s refuses to %s: %s", m[1], action, said).
			Because(Finding{Kind: WebhookBlocker, Name: m[1], Evidence: []string{said}})
	}
	if m := webhookFailed.FindStringSubmatch(message); m != nil {
		return Failf(v1alpha1.ReasonWebhookUnavailable, "webhook %s does not answer: %s", m[1], said).
			Because(Finding{Kind: WebhookBlocker, Name: m[1], Evidence: []string{said}})
	}
	m := policyDenied.FindStringSubmatch(message)
	if m == nil {
		return nil
	}
	kind, step := Policies.Kind, "satisfy the policy"
	if m[1] != kind { // A mutating policy denies only when it cannot be applied.
		kind, step = MutatingPolicyKind, "mend the policy"
	}
	if m[3] != "" {
		step += ", or delete " + kind + "Binding " + m[3]
	}
	e := Failf(v1alpha1.ReasonAdmissionDenied, "policy %s refuses to %s; %s: %s", m[2], action, step, said)
	e.Binding = m[3]
	return e.Because(Finding{Kind: kind, Name: m[2], Problem: "it refuses the write", Cure: step, Evidence: []string{said}})
}

// explainStorage recognises an object that the server cannot read from etcd, or write to it, however long one waits.
func explainStorage(r request, status metav1.Status) *Failure {
	if status.Code != http.StatusInternalServerError && status.Code != http.StatusRequestEntityTooLarge {
		return nil
	}
	object := Finding{Kind: r.resource.Kind, Namespace: r.namespace, Name: r.name}
	if m := versionGone.FindStringSubmatch(status.Message); m != nil {
		return versionFailure(r.resource, m[2], r.String())
	}
	switch {
	case undecryptable.MatchString(status.Message):
		if m := storageKey.FindStringSubmatch(status.Message); m != nil && r.resource.Namespaced {
			object.Namespace, object.Name = m[1], m[2]
		} else if m != nil {
			object.Name = m[2]
		}
		object.Name = cmp.Or(object.Name, "(unknown)")
		object.Problem = "it can no longer be decrypted"
		object.Cure = "put its key back into the API server's EncryptionConfiguration or, if that is lost, delete the object from etcd"
		return unreadable(r.String(), object)
	case r.name == "" || r.method == http.MethodGet:
	case tooLarge.MatchString(status.Message) || status.Code == http.StatusRequestEntityTooLarge:
		object.Problem, object.Cure = "it is too large to be written again", "patch a large field or annotation out of it first"
		return Failf(v1alpha1.ReasonTooLarge, "the API server cannot %s: %s", r, object.Message()).Because(object)
	}
	return nil
}

// Reported returns the causes in the message of a Namespace's condition NamespaceDeletionContentFailure, which joins
// the errors that its controller got. Those can quote a Secret, so only names are taken. Faults of a CRD are looked for
// only among the hidden kinds, since a list shows them for the others.
func Reported(message string, hidden []Resource) []*Failure {
	const said = "so the namespace's conditions say"
	var failures []*Failure
	for _, r := range hidden {
		// The server names no kind with a lost version, so the kind must be alone in its group.
		alone := !slices.ContainsFunc(hidden, func(other Resource) bool { return other.Group == r.Group && other != r })
		if m := versionGone.FindStringSubmatch(message); m != nil && m[1] == r.Group && alone {
			failures = append(failures, versionFailure(r, m[2], "empty the namespace"))
		}
		names := func(m []string) bool { return m[1] == r.Group && m[2] == r.Kind }
		if slices.ContainsFunc(conversionFailed.FindAllStringSubmatch(message, -1), names) {
			failures = append(failures, conversionFailure(r, said))
		}
	}
	_, message, _ = strings.Cut(message, " remaining: ")
	for part := range strings.SplitSeq(message, ", ") {
		if e := admissionFailure(part, "let Kubernetes empty the namespace", said); e != nil {
			failures = append(failures, e)
		} else if tooLarge.MatchString(part) {
			failures = append(failures, Failf(v1alpha1.ReasonTooLarge, "an object is too large to be written again"))
		}
	}
	return failures
}
