package diagnose

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// quoted is how much of the server's words comes before advice, which must not be cut off with them.
const quoted = 1000

// configurations reads either kind of webhook configuration; the fields used here are the same in both.
func (d *Diagnoser) configurations(ctx context.Context, r kube.Resource) ([]admissionv1.ValidatingWebhookConfiguration, error) {
	return inventory.Remember(d.reader, r.Kind, func() (all []admissionv1.ValidatingWebhookConfiguration, err error) {
		err = kube.ListAs(ctx, d.client, r, "", func(c *admissionv1.ValidatingWebhookConfiguration) { all = append(all, *c) })
		return all, err
	})
}

// admissionKind finds a kind of admissionregistration.k8s.io in whichever version the server offers it.
func (d *Diagnoser) admissionKind(ctx context.Context, kind string) (kube.Resource, bool) {
	catalog, _ := d.reader.Catalog(ctx)
	for _, served := range catalog.Kinds {
		if r := served.Versions[0]; r.Group == admissionv1.GroupName && r.Kind == kind {
			return r, true
		}
	}
	return kube.Resource{}, false
}

// Trace leads from a refused write to the object that a person has to mend or delete.
func (d *Diagnoser) Trace(ctx context.Context, r kube.Resource, o *kube.Object, c *kube.Failure) *kube.Failure {
	switch {
	case len(c.Blockers) == 1 && c.Blockers[0].Kind == kube.WebhookBlocker:
		traced, _ := d.traceWebhook(ctx, c)
		return traced
	case len(c.Blockers) == 0 && slices.ContainsFunc(c.Invalid, func(field string) bool {
		return !strings.HasPrefix(field, "data") && !strings.HasPrefix(field, "binaryData") // There the write itself is at fault.
	}):
		return d.traceInvalid(ctx, r, o, c)
	default:
		return c
	}
}

// traceWebhook replaces a webhook's name with the configuration that registers it, and reports whether there was
// seen to be none.
func (d *Diagnoser) traceWebhook(ctx context.Context, c *kube.Failure) (_ *kube.Failure, gone bool) {
	webhook := c.Blockers[0]
	problem, step := "refuses the write", "satisfy the webhook, or change"
	if c.Reason == v1alpha1.ReasonWebhookUnavailable {
		problem, step = "does not answer", "restore the webhook or, if it is gone for good, delete"
	}
	traced := *c
	traced.Blockers, traced.Message, gone = nil, words.Clip(c.Message, quoted), true
	for _, r := range []kube.Resource{kube.ValidatingWebhooks, kube.MutatingWebhooks} {
		configurations, err := d.configurations(ctx, r)
		gone = gone && err == nil
		for _, configuration := range configurations {
			if slices.ContainsFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == webhook.Name }) {
				advice := step + " " + r.Kind + " " + configuration.Name
				traced.Message += "; " + advice
				traced.Blockers = append(traced.Blockers, v1alpha1.Blocker{
					Kind: r.Kind, Name: configuration.Name, Message: "webhook " + webhook.Name + " " + problem + "; " + advice + "; " + webhook.Message,
				})
			}
		}
	}
	if len(traced.Blockers) > 0 {
		return &traced, false
	}
	advice := step + " the webhook configuration that has it"
	webhook.Message = "it " + problem + "; " + advice + "; " + webhook.Message
	traced.Message, traced.Blockers = traced.Message+"; "+advice, []v1alpha1.Blocker{webhook}
	return &traced, gone
}

// traceInvalid explains why an object that was valid when it was stored is not after losing something: its CRD has
// changed, or admission changes the object along the way.
func (d *Diagnoser) traceInvalid(ctx context.Context, r kube.Resource, o *kube.Object, c *kube.Failure) *kube.Failure {
	traced, fields := *c, words.List(slices.DeleteFunc(slices.Clone(c.Invalid), func(field string) bool { return field == "<nil>" }))
	traced.Message = words.Clip(c.Message, quoted)
	if !kube.BuiltInGroup(r.Group) && !r.Aggregated && !strings.HasPrefix(c.Invalid[0], "metadata.") {
		crd := r.GroupResource().String()
		traced.Message += "; relax the schema of " + kube.CRDs.Kind + " " + crd + ", or make the object valid"
		traced.Blockers = []v1alpha1.Blocker{{Kind: kube.CRDs.Kind, Name: crd,
			Message: "it no longer accepts the object; relax its schema, or make the object valid: " + c.Message}}
		return &traced
	}
	traced.Blockers = d.mutators(ctx, r, o)
	suspects := "a mutating webhook or policy"
	if len(traced.Blockers) == 1 {
		suspects = subject(traced.Blockers[0])
	}
	traced.Message += "; check whether " + suspects + " changes " + fields + " on every update, and if so make it pass over this object"
	return &traced
}

// Mutators names the mutating webhooks and policies that see updates of a kind. The server does not say which acted.
func (d *Diagnoser) Mutators(ctx context.Context, r kube.Resource) []v1alpha1.Blocker {
	return d.mutators(ctx, r, nil)
}

func (d *Diagnoser) mutators(ctx context.Context, r kube.Resource, o *kube.Object) []v1alpha1.Blocker {
	return d.admitters(ctx, r, o, kube.MutatingWebhooks, kube.MutatingPolicyKind, "can change updates of "+r.Resource+"; check whether it is the one")
}

// suspects names what could refuse a controller's update although no refusal of this account's was seen.
func (d *Diagnoser) suspects(ctx context.Context, c inventory.Item) []Cause {
	var causes []Cause
	for _, blocker := range d.admitters(ctx, *c.Resource, c.Object, kube.ValidatingWebhooks, kube.Policies.Kind,
		"can refuse the update with which Kubernetes takes its finalizer off; if the object stays, check whether it does") {
		causes = append(causes, Cause{Blocker: blocker})
	}
	return causes
}

// admitters returns the webhook configurations and policies that see updates of a kind or, if o is set, of that object.
func (d *Diagnoser) admitters(ctx context.Context, r kube.Resource, o *kube.Object, webhooks kube.Resource, policyKind, message string) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	sees := func(rule admissionv1.RuleWithOperations) bool {
		return covers(rule.Operations, admissionv1.Update) && covers(rule.APIGroups, r.Group) && covers(rule.Resources, r.Resource)
	}
	configurations, _ := d.configurations(ctx, webhooks)
	for _, configuration := range configurations {
		if i := slices.IndexFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool {
			return slices.ContainsFunc(w.Rules, sees) && d.selected(ctx, o, w.NamespaceSelector, w.ObjectSelector)
		}); i >= 0 {
			blockers = append(blockers, v1alpha1.Blocker{Kind: webhooks.Kind, Name: configuration.Name,
				Message: "webhook " + configuration.Webhooks[i].Name + " " + message})
		}
	}
	// Both kinds of policy have the same matchConstraints.
	policies, _ := inventory.Remember(d.reader, policyKind, func() (all []admissionv1.ValidatingAdmissionPolicy, err error) {
		if kind, served := d.admissionKind(ctx, policyKind); served {
			err = kube.ListAs(ctx, d.client, kind, "", func(p *admissionv1.ValidatingAdmissionPolicy) { all = append(all, *p) })
		}
		return all, err
	})
	for _, policy := range policies {
		if match := policy.Spec.MatchConstraints; match != nil &&
			slices.ContainsFunc(match.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool { return sees(rule.RuleWithOperations) }) &&
			d.selected(ctx, o, match.NamespaceSelector, match.ObjectSelector) {
			blockers = append(blockers, v1alpha1.Blocker{Kind: policyKind, Name: policy.Name, Message: "it " + message})
		}
	}
	return blockers
}

func covers[S ~string](list []S, value S) bool {
	return slices.ContainsFunc(list, func(s S) bool { return s == value || s == "*" || s == "*/*" })
}

// selected is false only when one of admission's selectors is seen to pass over the object.
func (d *Diagnoser) selected(ctx context.Context, o *kube.Object, namespaces, objects *metav1.LabelSelector) bool {
	matches := func(selector *metav1.LabelSelector, o *kube.Object) bool {
		compiled, err := metav1.LabelSelectorAsSelector(selector)
		return o == nil || selector == nil || err != nil || compiled.Matches(labels.Set(o.Labels))
	}
	if o == nil || o.Namespace == "" {
		return matches(objects, o)
	}
	namespace, _ := inventory.Remember(d.reader, o.Namespace, func() (*kube.Object, error) {
		return d.client.Get(ctx, kube.Namespaces, types.NamespacedName{Name: o.Namespace}, kube.Detail{})
	})
	return matches(objects, o) && matches(namespaces, namespace)
}
