package diagnose

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// quoted is how much of the server's words comes before advice, which must not be cut off with them.
const quoted = 1000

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
	return d.trace(ctx, r, o, c, admissionv1.Update, admissionv1.Delete)
}

func (d *Diagnoser) trace(ctx context.Context, r kube.Resource, o *kube.Object, c *kube.Failure, ops ...admissionv1.OperationType) *kube.Failure {
	switch {
	case len(c.Blockers) == 1 && c.Blockers[0].Kind == kube.WebhookBlocker:
		all, _ := d.webhooks(ctx)
		name, unanswered := c.Blockers[0].Name, c.Reason == v1alpha1.ReasonWebhookUnavailable
		found := refusers(all, name, unanswered, d.request(ctx, r, o, ops...))
		if len(found) == 0 { // It was another write, such as that of a backup.
			found = refusers(all, name, unanswered)
		}
		return blame(c, found)
	case len(c.Blockers) == 0 && slices.ContainsFunc(c.Invalid, func(field string) bool {
		return !strings.HasPrefix(field, "data") && !strings.HasPrefix(field, "binaryData") // There the write itself is at fault.
	}):
		return d.traceInvalid(ctx, r, o, c)
	default:
		return c
	}
}

// blame replaces a webhook's name with its configuration. Of several it blames none: deleting the wrong one would
// turn off a bystander.
func blame(c *kube.Failure, suspects []webhook) *kube.Failure {
	blocker := c.Blockers[0]
	problem, step := "refuses the write", "satisfy the webhook, or change"
	if c.Reason == v1alpha1.ReasonWebhookUnavailable {
		problem, step = "does not answer", "restore the webhook or, if it is gone for good, delete"
	}
	var names []string
	for _, w := range suspects {
		names = append(names, w.kind+" "+w.configuration)
	}
	switch len(suspects) {
	case 0:
		problem, step = "it "+problem, step+" the webhook configuration that has it"
	case 1:
		problem, step = "webhook "+blocker.Name+" "+problem, step+" "+names[0]
		blocker.Kind, blocker.Name = suspects[0].kind, suspects[0].configuration
	default:
		problem, step = "it "+problem, "the server does not say which of these it is, so change none until you know: "+words.List(names)
	}
	blocker.Message = problem + "; " + step + "; " + blocker.Message
	traced := *c
	traced.Message, traced.Blockers = words.Clip(c.Message, quoted)+"; "+step, []v1alpha1.Blocker{blocker}
	return &traced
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
	q := d.request(ctx, r, o, admissionv1.Update)
	all, _ := d.webhooks(ctx)
	for _, w := range all {
		if w.kind == webhooks.Kind && w.sees(q) && !slices.ContainsFunc(blockers, func(b v1alpha1.Blocker) bool { return b.Name == w.configuration }) {
			blockers = append(blockers, v1alpha1.Blocker{Kind: w.kind, Name: w.configuration, Message: "webhook " + w.Name + " " + message})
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
		match := policy.Spec.MatchConstraints
		if match != nil && slices.ContainsFunc(match.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
			return q.matches([]admissionv1.RuleWithOperations{rule.RuleWithOperations}, match.NamespaceSelector, match.ObjectSelector)
		}) {
			blockers = append(blockers, v1alpha1.Blocker{Kind: policyKind, Name: policy.Name, Message: "it " + message})
		}
	}
	return blockers
}
