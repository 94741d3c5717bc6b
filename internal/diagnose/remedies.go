package diagnose

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// mostByUID is how many of a container's contents get a removal each.
const mostByUID = 20

// Remedy is the narrowest removal that ends a cause. Without an Object no removal can, and it has only Notes.
type Remedy struct {
	inventory.Item
	// Finalizers are taken off the object or, with Contents, off what it holds. Without any, the object is deleted.
	Finalizers []string
	Contents   bool
	// Force deletes a Pod without waiting for its node.
	Force bool
	// Judgement marks a step that a person must weigh first.
	Judgement bool
	// Notes say what it does, what that costs, and what was seen.
	Notes []string
}

// prescriber gives causes their remedies. A cause that holds many objects gets one.
type prescriber struct {
	*Diagnoser
	byCause map[string]*Remedy
}

func (d *Diagnoser) prescribe(ctx context.Context, tops []*Node, old func(*kube.Object) bool) {
	p := prescriber{d, map[string]*Remedy{}}
	Walk(tops, func(n *Node) {
		var finalizers []*Cause
		for _, cause := range n.Causes {
			switch {
			case cause.Kind == FinalizerBlocker:
				finalizers = append(finalizers, cause)
				cause.Evidence = p.evidence(ctx, cause.Name, []inventory.Item{n.Item})
			case n.Unconvertible != nil && !n.Object.Terminating():
				cause.Remedy = &Remedy{Item: n.Item, Notes: []string{"Delete " + n.Ref().String() + ", which Kubernetes is to delete " +
					"but cannot read. Version " + n.Resource.Version + " needs no conversion."}}
			case cause.about.Object != n.Object || old(n.Object):
				key := subject(cause.Blocker) + cause.Binding
				if cause.about.Object != nil {
					key += cause.about.Ref().String()
				}
				if p.byCause[key] == nil {
					p.byCause[key] = p.remedyFor(ctx, cause)
				}
				cause.Remedy, cause.Evidence = p.byCause[key], p.backingOf(ctx, cause)
			}
		}
		if old(n.Object) {
			p.strip(ctx, n, finalizers)
		}
	})
	Walk(tops, func(n *Node) {
		if n.Resource.IsContainer() && n.Object.Terminating() {
			p.gather(ctx, n)
		}
	})
}

// remedyFor is for any cause but a finalizer.
func (p prescriber) remedyFor(ctx context.Context, cause *Cause) *Remedy {
	remedy := &Remedy{Item: cause.about, Judgement: true}
	var cost string
	switch kind := cause.Kind; {
	case cause.Reason == v1alpha1.ReasonInUse:
		cost = "Deleting it ends that use, and whatever depends on it. The storage goes with it, and so may its data."
		if cause.about.Resource.Is(kube.Pods) {
			if node, trouble := p.nodeOf(ctx, cause.about.Object); trouble != "" {
				remedy.Force, cost = true, cost+" Its Node "+node+" "+trouble+", so this does not wait for it: be sure that the machine is off."
			}
		}
	case kind == kube.Nodes.Kind && remedy.Object != nil:
		remedy.Force, cost = true, "Forcing the Pod does not stop it. If the machine still runs, so may the Pod, beside its replacement."
	case cause.Permanent && remedy.Object != nil:
		remedy.Finalizers, cost = []string{metav1.FinalizerDeleteDependents}, "It then goes before its dependents, which is not what its deleter asked for."
	case remedy.Object != nil:
		remedy.Judgement, cost = false, "This deletes it again."
	case kind == kube.APIServices.Kind:
		remedy.Item = p.lookUp(ctx, kube.APIServices, cause.Name)
		cost = "Deleting it takes that API out of the cluster, and leaves behind whatever its server has stored."
	case kind == kube.ValidatingWebhooks.Kind || kind == kube.MutatingWebhooks.Kind || cause.Binding != "":
		name := cause.Name
		if cause.Binding != "" {
			kind, name = kind+"Binding", cause.Binding
		}
		if r, served := p.admissionKind(ctx, kind); served {
			remedy.Item = p.lookUp(ctx, r, name)
		}
		cost = "Deleting " + kind + " " + name + " turns its admission off for every object that it covers, not only for these."
	default:
		cost = "No removal can do that."
	}
	clauses := strings.Split(cause.Message, "; ")
	remedy.Notes = append(under(subject(cause.Blocker)+": "+clauses[0], append(clauses[1:], p.backingOf(ctx, cause)...)), cost)
	return remedy
}

// lookUp learns a cluster-scoped object's uid, if the account may.
func (p prescriber) lookUp(ctx context.Context, r kube.Resource, name string) inventory.Item {
	o, err := p.client.Get(ctx, r, types.NamespacedName{Name: name}, kube.Detail{})
	if err != nil {
		o = &kube.Object{Name: name}
	}
	return inventory.Item{Resource: &r, Object: o}
}

// strip gives an object's finalizers one remedy, and those that need judgement another.
func (p prescriber) strip(ctx context.Context, n *Node, finalizers []*Cause) {
	if len(finalizers) == 0 {
		return
	}
	protected := p.protection(ctx, n.Item, false)
	remedies := map[bool]*Remedy{}
	for _, cause := range finalizers {
		var doubts []string
		if OfKubernetes(cause.Name) {
			doubts = append(doubts, cause.Name+" is one of Kubernetes' own, which protect data or infrastructure.")
		}
		if cause.Reason == v1alpha1.ReasonInUse {
			doubts = append(doubts, "The storage is still in use, so this is refused until that has ended.")
		}
		if protected != "" {
			doubts = append(doubts, "Excise will not change it: "+protected+".")
		}
		judgement := len(doubts) > 0
		if remedies[judgement] == nil {
			remedies[judgement] = &Remedy{Item: n.Item, Judgement: judgement, Notes: slices.Concat(
				[]string{"Let " + n.Ref().String() + " go."}, n.leaks)}
		}
		cause.Remedy = remedies[judgement]
		cause.Remedy.Finalizers = append(cause.Remedy.Finalizers, cause.Name)
		cause.Remedy.Notes = slices.Concat(cause.Remedy.Notes, doubts, skipped(cause.Name, cause.Evidence))
	}
}

func skipped(finalizer string, evidence []string) []string {
	return under("This skips the cleanup that the owner of "+finalizer+" would do.", evidence)
}

func under(heading string, details []string) []string {
	lines := []string{heading}
	for _, line := range details {
		lines = append(lines, "  "+line)
	}
	return lines
}

// gather replaces the remedies for a container's contents with one for the container, which also waits for its end.
// It does so when nothing else holds the container, when objects that are still live will get stuck the same way, or
// when there are too many to read.
func (p prescriber) gather(ctx context.Context, container *Node) {
	var (
		causes  []*Cause
		leaks   []string
		holders = map[string][]inventory.Item{}
		needed  bool
	)
	for _, wait := range container.Waits {
		for _, cause := range wait.Causes {
			if r := cause.Remedy; cause.Kind == FinalizerBlocker && r != nil && !r.Judgement && !r.Contents {
				causes, holders[cause.Name] = append(causes, cause), append(holders[cause.Name], wait.Item)
				leaks = append(leaks, wait.leaks...)
			}
		}
	}
	for _, wait := range container.Waits {
		for _, name := range wait.Object.Finalizers {
			unreadable := wait.Unconvertible != nil && !OfKubernetes(name)
			if !wait.Object.Terminating() && (holders[name] != nil || unreadable) {
				needed, holders[name], causes = true, append(holders[name], wait.Item), append(causes, wait.Causes...)
			}
		}
	}
	gathered := make(map[*Cause]bool, len(causes))
	for _, cause := range causes {
		gathered[cause] = true
	}
	alone := true
	Walk([]*Node{container}, func(n *Node) {
		alone = alone && !slices.ContainsFunc(n.Causes, func(c *Cause) bool { return !gathered[c] })
	})
	if len(holders) == 0 || (!alone && !needed && len(causes) <= mostByUID) {
		return
	}
	remedy := &Remedy{Item: container.Item, Contents: true, Finalizers: slices.Sorted(maps.Keys(holders)),
		Notes: append([]string{"Let what is inside " + container.Ref().String() + " go."}, slices.Compact(leaks)...)}
	for _, name := range remedy.Finalizers {
		var names []string
		for _, c := range holders[name] {
			names = append(names, c.Resource.Kind+" "+c.Object.Name)
		}
		remedy.Notes = append(remedy.Notes, skipped(name, append([]string{"It is on " + words.List(names) + "."}, p.evidence(ctx, name, holders[name])...))...)
	}
	for _, cause := range causes {
		cause.Remedy = remedy
	}
	for _, cause := range container.Causes {
		if needed && cause.Reason == v1alpha1.ReasonWebhookUnavailable && cause.Kind == kube.CRDs.Kind && slices.ContainsFunc(causes,
			func(c *Cause) bool { return c.Blocker == cause.Blocker }) {
			cause.Remedy = remedy
			remedy.Notes = append(remedy.Notes, "The conversion webhook of "+cause.Name+" does not answer, so this deletes its objects through their stored version.")
		}
	}
}
