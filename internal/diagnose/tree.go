package diagnose

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// investigations is how many objects are looked into at once. Most only wait for an answer that they share, and the
// client bounds the requests.
const investigations = 1024

// Node is an object with what holds it. An object has one Node, so nodes can form a ring.
type Node struct {
	inventory.Item
	// Causes end the search. They include the finalizers that nothing else explains.
	Causes []*Cause
	// Waits are the objects that must go first, and Undeleted counts more of them, which nothing holds but which
	// Kubernetes has not deleted yet.
	Waits     []Wait
	Undeleted int
	// leaks name what would be left outside the cluster if its finalizers were taken off.
	leaks []string
}

// Wait is an object that must go before another. Its Role says why.
type Wait struct {
	*Node
	Role string
}

// Walk visits each node that can be reached once, each before those that it waits for.
func Walk(nodes []*Node, visit func(*Node)) {
	seen := map[*Node]bool{}
	var descend func(*Node)
	descend = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		visit(n)
		for _, wait := range n.Waits {
			descend(wait.Node)
		}
	}
	for _, n := range nodes {
		descend(n)
	}
}

// Roots returns the causes at the ends of the node's tree, without those that only matter after others.
func (n *Node) Roots() []*Cause {
	var roots []*Cause
	Walk([]*Node{n}, func(n *Node) {
		for _, cause := range n.Causes {
			if !cause.Secondary {
				roots = append(roots, cause)
			}
		}
	})
	return roots
}

// Blockers is the node as a status would have it, with the root causes first.
func (n *Node) Blockers() []v1alpha1.Blocker {
	var causes []Cause
	for _, cause := range slices.Concat(n.Roots(), n.Causes) {
		causes = append(causes, *cause)
	}
	for _, wait := range n.Waits[:min(len(n.Waits), namedObjects)] {
		causes = append(causes, Cause{Blocker: wait.Blocker(prerequisite{wait.Item, wait.Role}.describe())})
	}
	for _, finalizer := range Finalizers(*n.Resource, n.Object) {
		causes = append(causes, Cause{Blocker: finalizer})
	}
	blockers := []v1alpha1.Blocker{}
	for _, cause := range distinct(causes) {
		blockers = append(blockers, cause.Blocker)
	}
	return blockers
}

// explain investigates objects, and in turn those that they wait for. Only for old ones does it propose to take
// finalizers off.
func (d *Diagnoser) explain(ctx context.Context, objects []inventory.Item, old func(*kube.Object) bool) []*Node {
	var level, tops []*Node
	nodes := map[types.UID]*Node{}
	nodeFor := func(c inventory.Item) *Node {
		key := cmp.Or(c.Object.UID, types.UID(c.Ref().String())) // An aggregated API may give no uid.
		if nodes[key] == nil {
			nodes[key] = &Node{Item: c}
			level = append(level, nodes[key])
		}
		return nodes[key]
	}
	for _, c := range objects {
		tops = append(tops, nodeFor(c))
	}
	for len(level) > 0 && ctx.Err() == nil {
		current, found := level, make([]findings, len(level))
		level = nil
		var group errgroup.Group
		group.SetLimit(investigations)
		for i, n := range current {
			if n.Object.Terminating() {
				group.Go(func() error {
					found[i], n.leaks = d.investigate(ctx, n.Item), d.leaks(ctx, n.Item)
					return nil
				})
			}
		}
		_ = group.Wait() // Failures are findings.
		for i, n := range current {
			n.adopt(found[i], nodeFor)
		}
	}
	d.prescribe(ctx, tops, old)
	return tops
}

// adopt turns findings into the node's causes and waits.
func (n *Node) adopt(f findings, nodeFor func(inventory.Item) *Node) {
	if n.Unconvertible != nil {
		f.causes = append(causesOf(n.Unconvertible), f.causes...)
	}
	for _, p := range f.doomed {
		if isLive(p) && len(p.Object.Finalizers) == 0 && p.Unconvertible == nil {
			n.Undeleted++
		} else {
			n.Waits = append(n.Waits, Wait{nodeFor(p.Item), p.role})
		}
	}
	for _, p := range f.users {
		if isLive(p) {
			f.causes = append(f.causes, Cause{Blocker: p.Blocker(p.role), Reason: v1alpha1.ReasonInUse, about: p.Item})
		} else {
			n.Waits = append(n.Waits, Wait{nodeFor(p.Item), "it uses the storage"})
		}
	}
	// The waits show a ring, and lead to the member at which to break it.
	f.causes = slices.DeleteFunc(distinct(f.causes), func(c Cause) bool { return c.inRing && (!c.Permanent || c.about.Object.UID != n.Object.UID) })
	for _, cause := range f.causes {
		cause.Secondary = cause.Kind == UnseenBlocker && len(f.causes)+len(n.Waits) > 1
		n.Causes = append(n.Causes, &cause)
	}
	if !n.Object.Terminating() {
		return
	}

	explained := len(n.Causes)+len(n.Waits) > 0
	// While these last, the finalizer's owner could not finish even if it ran.
	prevented := len(f.users) > 0 || (!n.Resource.IsContainer() && slices.ContainsFunc(f.causes, func(c Cause) bool { return c.weight() > 0 }))
	for _, finalizer := range Finalizers(*n.Resource, n.Object) {
		if releasedWhen[finalizer.Name] == "" || !explained {
			cause := &Cause{Blocker: finalizer, Secondary: prevented}
			if len(f.users) > 0 {
				cause.Reason = v1alpha1.ReasonInUse
			}
			n.Causes = append(n.Causes, cause)
		}
	}
	if len(n.Causes)+len(n.Waits) == 0 {
		n.Causes = []*Cause{{Blocker: n.Blocker("nothing was seen to hold it; delete it again, in case its deletion was cut short"), about: n.Item}}
	}
}
