package diagnose

import (
	"context"
	"maps"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// mostByUID is how many of a container's contents get a removal each.
const mostByUID = 20

// advise gives steps to a cause that the server has named.
func (d *Diagnoser) advise(ctx context.Context, cause *Cause) {
	// What refuses a write is working, and may be right.
	step := Step{Text: cause.Cure, Command: cause.Command, ReadFirst: cause.Reason == v1alpha1.ReasonAdmissionDenied}
	kind, name := cause.Kind, cause.Name
	if cause.binding != "" {
		kind, name = kind+"Binding", cause.binding
	}
	switch {
	case kind == kube.CRDs.Kind:
		step.Command = "kubectl edit crd " + words.Shell(name)
	case kind == kube.APIServices.Kind:
		step.Skips = "that API, for the whole cluster, and the cleanup of whatever its server has stored"
	case isConfiguration(kind) || cause.binding != "":
		step.Skips = "its admission, for every object that it covers and not only for these"
	}
	if step.Skips != "" {
		if item, _ := d.lookUp(ctx, kind, name); item.Object != nil { // Without the right to read it, its name will do.
			step.Remedy = &Remedy{Item: item, Judgement: true}
		}
	}
	if step.Text != "" {
		cause.Steps = []Step{step}
	}
	if cause.Reason == v1alpha1.ReasonWebhookUnavailable {
		all, _ := d.webhooks(ctx)
		own := slices.DeleteFunc(all, func(w webhook) bool { return w.kind != kind || w.configuration != name })
		for _, service := range d.servicesOf(ctx, own) {
			cause.Evidence = append(slices.Clip(cause.Evidence), service.String())
			if service.backing != BackingNone {
				continue
			}
			workloads, _ := d.workloadsIn(ctx, service.key.Namespace) // Without them the cure stands as it is.
			if i := slices.IndexFunc(workloads, func(w workload) bool { return w.isBehind(service) }); i >= 0 {
				cause.Steps = append(d.lookCloser(ctx, workloads[i]).startSteps(), cause.Steps...)
			}
		}
	}
}

// prescribe joins the removals that can be one, and takes away those of objects that are not old.
func prescribe(all []*Node, old func(*kube.Object) bool) {
	for _, n := range all {
		n.joinFinalizers()
	}
	for _, n := range all {
		if n.Resource.IsContainer() && n.Object.Terminating() {
			n.gather(old)
		}
	}
	for _, n := range all {
		for _, cause := range slices.Concat(n.Causes, n.upcoming) {
			cause.Steps = slices.DeleteFunc(cause.Steps, func(s Step) bool {
				return s.Remedy != nil && s.Remedy.Object == n.Object && n.Object.Terminating() && !old(n.Object)
			})
			if step := cause.removal(); step != nil {
				step.Command = step.Remedy.command()
			}
		}
	}
}

// joinFinalizers gives the finalizers of an object that need no judgement one removal.
func (n *Node) joinFinalizers() {
	joined := &Remedy{Item: n.Item}
	for _, cause := range n.Causes {
		if step := cause.removal(); cause.Kind == FinalizerBlocker && !step.Remedy.Judgement {
			step.Remedy, joined.Finalizers = joined, append(joined.Finalizers, cause.Name)
		}
	}
}

// gather replaces the removals for a container's contents with one for the container, which also waits for its end.
// It does so when nothing else holds the container, when objects that are still live will get stuck the same way, or
// when there are too many to read. That removal takes a finalizer off all that has it, so one doubt counts for all.
func (n *Node) gather(old func(*kube.Object) bool) {
	holders, due := map[string][]*Cause{}, map[string]bool{}
	for _, wait := range n.Waits {
		for _, cause := range slices.Concat(wait.Causes, wait.upcoming) {
			if cause.Kind == FinalizerBlocker && !finalizers.OfKubernetes(cause.Name) {
				holders[cause.Name] = append(holders[cause.Name], cause)
				due[cause.Name] = due[cause.Name] || wait.Unconvertible != nil || (wait.Object.Terminating() && old(wait.Object))
			}
		}
	}
	var safe []*Cause
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		switch {
		case !due[name]:
		case slices.ContainsFunc(holders[name], func(c *Cause) bool { return c.removal().Remedy.Judgement }):
			n.replaceRemovals(holders[name], true)
		default:
			safe = append(safe, holders[name]...)
		}
	}
	n.replaceRemovals(safe, false)
}

func (n *Node) replaceRemovals(causes []*Cause, judgement bool) {
	live := slices.ContainsFunc(causes, func(c *Cause) bool { return !c.Holder.Object.Terminating() })
	others := func(n *Node) bool {
		return slices.ContainsFunc(n.Causes, func(c *Cause) bool { return !slices.Contains(causes, c) })
	}
	if len(causes) == 0 || (!live && len(causes) <= mostByUID && (judgement || slices.ContainsFunc(Walk(n), others))) {
		return
	}
	remedy := &Remedy{Item: n.Item, Contents: true, Judgement: judgement}
	unconvertible := map[string]Step{}
	for _, cause := range causes {
		step := cause.removal()
		step.Remedy, step.ReadFirst, remedy.Finalizers = remedy, judgement, append(remedy.Finalizers, cause.Name)
		if failure := cause.Holder.Unconvertible; failure != nil && !cause.Holder.Object.Terminating() {
			unconvertible[failure.Findings[0].Subject()] = Step{Remedy: remedy, ReadFirst: judgement, Skips: step.Skips,
				Text: "if the webhook is gone for good, delete the objects in their stored version and take their finalizers off"}
		}
	}
	remedy.Finalizers = slices.Compact(remedy.Finalizers)
	for _, inner := range Walk(n) {
		for _, cause := range inner.Causes {
			if step, found := unconvertible[cause.Subject()]; found && !judgement {
				cause.Steps = []Step{step}
			} else if found {
				cause.Steps = []Step{{Text: cause.Cure, Command: "kubectl edit crd " + words.Shell(cause.Name)}, step}
			}
		}
	}
}
