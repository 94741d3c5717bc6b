package diagnose

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// configurations reads either kind of webhook configuration; the fields used here are the same in both.
func (d *Diagnoser) configurations(ctx context.Context, r kube.Resource) []admissionv1.ValidatingWebhookConfiguration {
	found, _ := remember(&d.memo, r.Kind, func() (all []admissionv1.ValidatingWebhookConfiguration, err error) {
		err = kube.ListAs(ctx, d.client, r, "", func(c *admissionv1.ValidatingWebhookConfiguration) { all = append(all, *c) })
		return all, err
	})
	return found
}

// Trace replaces a webhook's name in a cause with the configuration that registers it, which is what a person
// has to mend or delete.
func (d *Diagnoser) Trace(ctx context.Context, _ kube.Resource, _ *kube.Object, c *kube.Failure) *kube.Failure {
	if len(c.Blockers) != 1 || c.Blockers[0].Kind != kube.WebhookBlocker {
		return c
	}
	webhook := c.Blockers[0]
	step := "satisfy the webhook, or change"
	if c.Reason == v1alpha1.ReasonWebhookUnavailable {
		step = "restore the webhook or, if it is gone for good, delete"
	}
	traced := *c
	traced.Blockers = nil
	for _, r := range []kube.Resource{kube.ValidatingWebhooks, kube.MutatingWebhooks} {
		for _, configuration := range d.configurations(ctx, r) {
			if slices.ContainsFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == webhook.Name }) {
				advice := step + " " + r.Kind + " " + configuration.Name
				traced.Message += "; " + advice
				traced.Blockers = append(traced.Blockers, v1alpha1.Blocker{
					Kind: r.Kind, Name: configuration.Name, Message: "webhook " + webhook.Name + ": " + advice + ": " + webhook.Message,
				})
			}
		}
	}
	if len(traced.Blockers) == 0 {
		traced.Message += "; " + step + " the webhook configuration that has it"
		traced.Blockers = c.Blockers
	}
	return &traced
}

// Mutators names the mutating webhooks that see updates of a kind. The server does not say which of them acted.
func (d *Diagnoser) Mutators(ctx context.Context, r kube.Resource) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, configuration := range d.configurations(ctx, kube.MutatingWebhooks) {
		for _, webhook := range configuration.Webhooks {
			if slices.ContainsFunc(webhook.Rules, func(rule admissionv1.RuleWithOperations) bool {
				return covers(rule.Operations, admissionv1.Update) && covers(rule.APIGroups, r.Group) && covers(rule.Resources, r.Resource)
			}) {
				blockers = append(blockers, v1alpha1.Blocker{Kind: kube.MutatingWebhooks.Kind, Name: configuration.Name,
					Message: "webhook " + webhook.Name + " can change updates of " + r.Resource + "; check whether it is the one"})
			}
		}
	}
	return blockers
}

func covers[S ~string](list []S, value S) bool {
	return slices.ContainsFunc(list, func(s S) bool { return s == value || s == "*" || s == "*/*" })
}
