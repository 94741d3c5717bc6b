package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

const (
	roleInside = "still inside"
	roleInLive = "inside"
)

func isOfLive(i *inventory.Inventory) bool {
	return i.Container.Object != nil && !i.Container.Object.Terminating()
}

// forbiddenKinds are those that the account may not list.
func forbiddenKinds(i *inventory.Inventory) (kinds []kube.Resource) {
	for _, gap := range i.Gaps {
		if len(gap.Versions) > 0 && gap.Class == inventory.Forbidden {
			kinds = append(kinds, gap.Versions[0])
		}
	}
	return kinds
}

func isLive(p prerequisite) bool { return !p.Object.Terminating() }

// inside looks into a container.
func (d *Diagnoser) inside(ctx context.Context, look *inventory.Inventory) findings {
	var (
		f      findings
		unseen []inventory.Gap
	)
	for _, gap := range look.Gaps {
		f.causes = append(f.causes, causesOf(gap.Cause)...)
		if len(gap.Cause.Blockers) == 0 {
			unseen = append(unseen, gap)
		}
	}
	role, podsFirst := roleInLive, false
	if !isOfLive(look) {
		role, podsFirst = roleInside, look.Has(kube.Pods)
	}
	for _, c := range look.Items {
		if c.Unconvertible != nil {
			f.causes = append(f.causes, causesOf(c.Unconvertible)...)
		}
		if !podsFirst || c.Resource.Is(kube.Pods) {
			f.doomed = append(f.doomed, prerequisite{c, role})
		}
	}
	slices.SortStableFunc(f.doomed, func(a, b prerequisite) int {
		return min(len(b.Object.Finalizers), 1) - min(len(a.Object.Finalizers), 1)
	})

	remaining := ""
	if c := look.Container; c.Object != nil && c.Object.Terminating() && d.isOverdue(c.Object) {
		f.causes = append(f.causes, d.probeEachKind(ctx, f.doomed, probeDelete)...)
		if !c.Resource.Is(kube.CRDs) {
			remaining = d.askController(ctx, look, &f)
		}
	}
	if len(unseen) > 0 {
		message := unseen[0].Cause.Message
		if len(unseen) > 1 {
			message += fmt.Sprintf(" (and %d more kinds could not be listed)", len(unseen)-1)
		}
		f.causes = append(f.causes, Cause{Blocker: v1alpha1.Blocker{Kind: UnseenBlocker, Name: "contents", Message: remaining + message}})
	}
	f.causes = distinct(f.causes)
	return f
}

// askController adds to f what only the namespace controller knows: that admission refuses it in particular, or
// that it has not come round. It returns what the controller last counted inside, as the start of a message.
func (d *Diagnoser) askController(ctx context.Context, look *inventory.Inventory, f *findings) (remaining string) {
	o := look.Container.Object
	namespace, err := kube.GetAs[corev1.Namespace](ctx, d.client, kube.Namespaces, o.Key())
	if err != nil || namespace.UID != o.UID || !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return ""
	}
	undeleted := slices.ContainsFunc(f.doomed, isLive)
	for _, condition := range namespace.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.NamespaceContentRemaining, condition.Type == corev1.NamespaceFinalizersRemaining:
			_, counts, _ := strings.Cut(condition.Message, ": ") // It has only kinds or finalizers, and numbers.
			remaining = "the namespace reports " + counts + "; " + remaining
		case condition.Type == corev1.NamespaceDeletionContentFailure && (undeleted || len(look.Gaps) > 0):
			for _, failure := range kube.Reported(condition.Message, forbiddenKinds(look)) {
				f.causes = append(f.causes, d.confirm(ctx, failure, look)...)
			}
		}
	}
	podsSeenGone := !look.Has(kube.Pods) && !slices.ContainsFunc(look.Gaps, func(g inventory.Gap) bool { return g.IsOf(kube.Pods) })
	if len(f.causes) == 0 && podsSeenGone && (undeleted || len(look.Items)+len(look.Gaps) == 0) {
		f.doomed = slices.DeleteFunc(f.doomed, isLive) // They are not to blame.
		f.causes = append(f.causes, Cause{Blocker: v1alpha1.Blocker{Kind: kube.Namespaces.Kind, Name: o.Name,
			Message: "it waits for the namespace controller; that sleeps for half the longest grace period of the Pods that it had, " +
				"and backs off after a failure; any write wakes it: " + WakeCommand(o.Name)}})
	}
	return remaining
}

// WakeCommand makes the namespace controller look at a namespace now.
func WakeCommand(namespace string) string {
	return "kubectl annotate namespace " + namespace + " --overwrite woken=$(date +%s)"
}

// confirm turns what the namespace controller last reported into causes, unless they are seen to be gone.
func (d *Diagnoser) confirm(ctx context.Context, failure *kube.Failure, look *inventory.Inventory) []Cause {
	switch {
	case failure.Reason == v1alpha1.ReasonTooLarge: // Deleting writes only an object that has a finalizer.
		for _, c := range look.Items {
			if !c.Object.Terminating() && len(c.Object.Finalizers) > 0 && len(failure.Blockers) < namedObjects {
				failure = failure.With(c.Blocker("Kubernetes has not deleted it, and reports that an object is too large to be written again; " +
					"if this is the one, patch a large field or annotation out of it"))
			}
		}
	case failure.Blockers[0].Kind == kube.WebhookBlocker:
		all, err := d.webhooks(ctx)
		found := refusers(all, failure.Blockers[0].Name, failure.Reason == v1alpha1.ReasonWebhookUnavailable, deletesOf(look)...)
		if len(found) == 0 && err == nil {
			return nil
		}
		failure = blame(failure, found)
	case failure.Binding != "":
		if bindings, served := d.admissionKind(ctx, failure.Blockers[0].Kind+"Binding"); served {
			if _, err := d.client.Get(ctx, bindings, types.NamespacedName{Name: failure.Binding}, kube.Detail{}); errors.Is(err, kube.ErrNotFound) {
				return nil
			}
		}
	}
	return causesOf(failure)
}

// deletesOf returns the deletes that the namespace controller sends, also for the kinds that were not seen.
func deletesOf(look *inventory.Inventory) (requests []request) {
	operations := []admissionv1.OperationType{admissionv1.Delete}
	for _, item := range look.Items {
		requests = append(requests, request{*item.Resource, operations, item.Object, look.Container.Object})
	}
	for _, kind := range forbiddenKinds(look) {
		requests = append(requests, request{kind, operations, nil, look.Container.Object})
	}
	return requests
}
