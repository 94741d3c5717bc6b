package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
)

// write is a field manager's change to an object.
type write struct {
	at time.Time
	to v1alpha1.ObjectReference
}

// latestWrites has each field manager's latest write among the objects that were scanned.
type latestWrites struct {
	mu        sync.Mutex
	byManager map[string]write
}

// note reads the object's body, since kube.Object keeps no times, and leaves out who only writes a status.
func (l *latestWrites) note(c inventory.Item) {
	object, err := kube.BodyAs[struct {
		Metadata struct {
			ManagedFields []struct {
				Manager string    `json:"manager"`
				Time    time.Time `json:"time"`
			} `json:"managedFields"`
		} `json:"metadata"`
	}](c.Object)
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byManager == nil {
		l.byManager = map[string]write{}
	}
	for _, entry := range object.Metadata.ManagedFields {
		// Of writes in the same second the same one is taken, in whatever order they are seen.
		if latest := l.byManager[entry.Manager]; entry.Time.After(latest.at) || (entry.Time.Equal(latest.at) && c.Ref().String() < latest.to.String()) {
			l.byManager[entry.Manager] = write{entry.Time, c.Ref()}
		}
	}
}

// evidence states what was seen of a finalizer's owner. Whether that is gone for good is for a person to judge.
func (d *Diagnoser) evidence(ctx context.Context, finalizer string, holders []inventory.Item) []string {
	var (
		lines   []string
		writers []kube.Writer
	)
	for _, c := range holders {
		writers = append(writers, c.Object.WritersOf(finalizer)...)
	}
	for _, manager := range kube.Managers(writers) {
		line := "Set by field manager " + manager
		if latest, seen := d.writes.byManager[manager]; seen && !latest.at.IsZero() {
			line += fmt.Sprintf(", whose latest write seen was %s ago (%s), to %s",
				duration.HumanDuration(max(d.now().Sub(latest.at), 0)), latest.at.UTC().Format(time.RFC3339), latest.to)
		}
		lines = append(lines, line+".")
	}
	if len(writers) == 0 {
		lines = append(lines, "No field manager is on record for it.")
	}
	if releasedWhen[finalizer] != "" {
		for _, suspect := range d.suspects(ctx, holders[0]) {
			lines = append(lines, subject(suspect.Blocker)+": "+suspect.Message+".")
		}
	}
	if OfKubernetes(finalizer) {
		return lines
	}
	// A finalizer's domain can be longer than its API group, as in resources-finalizer.argocd.argoproj.io.
	domain := domainOf(finalizer)
	backings, err := d.backings(ctx, func(_ string, w admissionv1.ValidatingWebhook) bool {
		return pattern.Under(domain, w.Name) || slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
			return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
				return strings.Contains(group, ".") && (pattern.Under(domain, group) || pattern.Under(group, domain))
			})
		})
	})
	switch {
	case len(backings) > 0:
		return append(lines, backings...)
	case err != nil:
		return append(lines, "The cluster's webhooks could not be listed.")
	default:
		return append(lines, "No webhook for "+domain+" is registered.")
	}
}

// backingOf says what stands behind the webhooks of a configuration that does not answer.
func (d *Diagnoser) backingOf(ctx context.Context, cause *Cause) []string {
	if cause.Reason != v1alpha1.ReasonWebhookUnavailable {
		return nil
	}
	lines, _ := d.backings(ctx, func(configuration string, _ admissionv1.ValidatingWebhook) bool {
		return configuration == subject(cause.Blocker)
	})
	return lines
}

// backings has a sentence for each Service behind the wanted webhooks.
func (d *Diagnoser) backings(ctx context.Context, wanted func(configuration string, w admissionv1.ValidatingWebhook) bool) (lines []string, err error) {
	seen := map[types.NamespacedName]bool{}
	all, err := d.webhooks(ctx)
	for _, w := range all {
		if !wanted(w.kind+" "+w.configuration, w.ValidatingWebhook) {
			continue
		}
		if service := w.ClientConfig.Service; service == nil {
			lines = append(lines, "Webhook "+w.Name+" is at a URL, which was not tried.")
		} else if key := (types.NamespacedName{Namespace: service.Namespace, Name: service.Name}); !seen[key] {
			seen[key] = true
			lines = append(lines, fmt.Sprintf("Service %s, behind webhook %s, %s.", key, w.Name, d.Backing(ctx, key)))
		}
	}
	return lines, err
}
