package diagnose

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// Report is the diagnosis of some terminating objects, down to their root causes.
type Report struct {
	// Objects are those that were asked about, each with the tree of what holds it.
	Objects []*Node
	// Younger counts the objects that have not been terminating for long enough.
	Younger int
	// Gaps are what could not be listed, or asked.
	Gaps []inventory.Gap
}

// Stuck diagnoses whatever has been terminating for olderThan, in the whole cluster or in a namespace and that
// Namespace itself. A Diagnoser makes one report.
func (d *Diagnoser) Stuck(ctx context.Context, namespace string, olderThan time.Duration) (*Report, error) {
	terminating, gaps, err := d.sweep(ctx, namespace)
	if err != nil {
		return nil, err
	}
	// A Pod's deletionTimestamp is the end of its grace period, so it can lie ahead.
	old := func(o *kube.Object) bool { return olderThan == 0 || d.now().Sub(o.Deleted) >= olderThan }
	stuck := slices.DeleteFunc(slices.Clone(terminating), func(c inventory.Item) bool { return !old(c.Object) })
	report := &Report{Objects: d.explain(ctx, stuck, old), Younger: len(terminating) - len(stuck)}
	report.Gaps = slices.Concat(gaps, d.unasked())
	return report, ctx.Err()
}

// Why diagnoses one object. A Diagnoser makes one report.
func (d *Diagnoser) Why(ctx context.Context, r kube.Resource, o *kube.Object) (*Report, error) {
	c, report := inventory.Item{Resource: &r, Object: o}, &Report{}
	if o.Terminating() {
		namespace := o.Namespace
		if r.IsNamespace() {
			namespace = o.Name
		}
		terminating, gaps, err := d.sweep(ctx, namespace)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(terminating, func(seen inventory.Item) bool { return seen.Object.UID == o.UID }); i >= 0 {
			c = terminating[i]
		}
		if r.IsNamespace() || awaitsDependents(o) { // Otherwise the other kinds were read only for evidence.
			report.Gaps = gaps
		}
	}
	report.Objects = d.explain(ctx, []inventory.Item{c}, func(*kube.Object) bool { return true })
	report.Gaps = append(report.Gaps, d.unasked()...)
	return report, ctx.Err()
}

// swept is one scan that serves for all the surveys of a report.
type swept struct {
	*inventory.Inventory
	namespace string
	// whole has the namespaces of which every object was kept. Of the others, those that terminate or have an owner.
	whole map[string]bool
}

// sweep scans once, and returns the objects that are terminating.
func (d *Diagnoser) sweep(ctx context.Context, namespace string) (terminating []inventory.Item, gaps []inventory.Gap, err error) {
	if _, err := d.reader.Catalog(ctx); err != nil {
		return nil, nil, err
	}
	s := &swept{namespace: namespace, whole: map[string]bool{}}
	terminating, gaps = d.terminatingNamespaces(ctx, namespace)
	for _, c := range terminating {
		s.whole[c.Object.Name] = true
	}
	s.Inventory, err = d.reader.Look(ctx, inventory.Search{
		Namespace: namespace,
		Detail:    func(kube.Resource) kube.Detail { return kube.Detail{Body: true} },
		Keep: func(c inventory.Item) bool {
			d.writes.note(c)
			o := c.Object
			o.Body = nil // Nobody else has this object yet.
			return !c.Resource.IsNamespace() && (o.Terminating() || len(o.Owners) > 0 || s.whole[o.Namespace])
		},
	})
	if err != nil {
		return nil, nil, err
	}
	d.swept = s
	gaps = append(gaps, s.Gaps...)
	items := slices.Clone(s.Items)
	for name := range s.whole { // Where a kind failed as a whole, it may be readable in these.
		items = append(items, d.sweptIn(ctx, name).Items...)
	}
	terminating = append(terminating, slices.DeleteFunc(inventory.New(items, nil).Items, func(c inventory.Item) bool { return !c.Object.Terminating() })...)
	return terminating, gaps, nil
}

// terminatingNamespaces reads them whole, since a Namespace has finalizers in its spec.
func (d *Diagnoser) terminatingNamespaces(ctx context.Context, name string) (found []inventory.Item, gaps []inventory.Gap) {
	keep := func(o *kube.Object) bool {
		if o.Terminating() {
			found = append(found, inventory.Item{Resource: &kube.Namespaces, Object: o})
		}
		return true
	}
	var err error
	if name == "" {
		_, err = d.client.List(ctx, kube.Query{Resource: kube.Namespaces, Detail: whole}, keep)
	} else if o, getErr := d.client.Get(ctx, kube.Namespaces, types.NamespacedName{Name: name}, whole); getErr == nil {
		keep(o)
	} else if err = getErr; errors.Is(err, kube.ErrNotFound) { // Objects can outlive it, so the search goes on.
		err = kube.Failf(v1alpha1.ReasonNamespaceMissing, "Namespace %s does not exist", name)
	}
	if err != nil {
		gaps = []inventory.Gap{inventory.GapOf(err)}
	}
	return found, gaps
}

// owned returns at least the objects of a namespace that have an owner.
func (d *Diagnoser) owned(ctx context.Context, namespace string) *inventory.Inventory {
	if s := d.swept; s != nil && (s.namespace == "" || s.namespace == namespace) {
		return d.sweptIn(ctx, namespace)
	}
	return d.reader.LookOrGap(ctx, inventory.Search{Namespace: namespace, Keep: func(c inventory.Item) bool { return len(c.Object.Owners) > 0 }})
}

// contents returns what a container holds, from the sweep if that has it all.
func (d *Diagnoser) contents(ctx context.Context, container inventory.Item) *inventory.Inventory {
	if d.swept == nil || !container.Resource.IsNamespace() || !d.swept.whole[container.Object.Name] {
		return d.reader.Contents(ctx, container)
	}
	found := d.sweptIn(ctx, container.Object.Name)
	return &inventory.Inventory{Items: found.Items, Gaps: found.Gaps, Container: container}
}

var whole = kube.Detail{Full: true, Body: true}

// sweptIn narrows the scan to a namespace. One unreadable object fails its kind's list in all namespaces, and an
// account may list in only some, so such kinds are listed again.
func (d *Diagnoser) sweptIn(ctx context.Context, namespace string) *inventory.Inventory {
	s := d.swept
	if namespace == s.namespace {
		return s.Inventory
	}
	look, _ := inventory.Remember(d.reader, namespace, func() (*inventory.Inventory, error) {
		var (
			again [][]kube.Resource
			gaps  []inventory.Gap
		)
		for _, gap := range s.Gaps {
			switch {
			case len(gap.Versions) > 0 && !gap.Versions[0].Namespaced:
			case len(gap.Versions) == 0 || gap.Cause.Reason == v1alpha1.ReasonAPIUnavailable:
				gaps = append(gaps, gap)
			default:
				again = append(again, gap.Versions)
			}
		}
		retried := d.reader.LookAt(ctx, again, inventory.Search{Namespace: namespace})
		items := slices.DeleteFunc(slices.Clone(s.Items), func(c inventory.Item) bool { return c.Object.Namespace != namespace })
		return inventory.New(append(items, retried.Items...), append(gaps, retried.Gaps...)), nil
	})
	return look
}

// RootCause is one thing that a person has to change, with all that it holds.
type RootCause struct {
	// Causes are alike. There are several only for finalizers, which are grouped by their domain.
	Causes []*Cause
	// Held has the outermost objects first.
	Held []*Node
	// Since is when the first of them was deleted.
	Since time.Time
	// Remedies are the removals that end it, if any can.
	Remedies []*Remedy
}

// RootCauses groups the report's objects, the cause that holds the most first.
func (r *Report) RootCauses() []*RootCause {
	var groups []*RootCause
	byKey := map[string]*RootCause{}
	counted := map[*RootCause]*Node{}
	remedied := map[*RootCause]map[*Remedy]bool{}
	for _, n := range r.Objects {
		for _, cause := range n.Roots() {
			key := subject(cause.Blocker)
			if cause.Kind == FinalizerBlocker && !OfKubernetes(cause.Name) {
				key = domainOf(cause.Name)
			} else if cause.Kind == UnseenBlocker {
				key = cause.Message
			}
			group := byKey[key]
			if group == nil {
				group = &RootCause{Since: n.Object.Deleted}
				byKey[key], groups, remedied[group] = group, append(groups, group), map[*Remedy]bool{}
			}
			if !slices.ContainsFunc(group.Causes, func(c *Cause) bool { return c.Name == cause.Name }) {
				group.Causes = append(group.Causes, cause)
			}
			if counted[group] != n {
				counted[group], group.Held = n, append(group.Held, n)
			}
			if n.Object.Deleted.Before(group.Since) {
				group.Since = n.Object.Deleted
			}
			if remedy := cause.Remedy; remedy != nil && remedy.Object != nil && !remedied[group][remedy] {
				remedied[group][remedy], group.Remedies = true, append(group.Remedies, remedy)
			}
		}
	}
	for _, group := range groups {
		slices.SortStableFunc(group.Held, func(a, b *Node) int { return min(len(b.Waits), 1) - min(len(a.Waits), 1) })
	}
	slices.SortStableFunc(groups, func(a, b *RootCause) int { return cmp.Or(len(b.Held)-len(a.Held), a.Since.Compare(b.Since)) })
	return groups
}

// Remedies returns each remedy once. Those for finalizers come last, since the other causes can refuse them.
func (r *Report) Remedies() []*Remedy {
	var remedies []*Remedy
	seen := map[*Remedy]bool{nil: true}
	Walk(r.Objects, func(n *Node) {
		for _, cause := range n.Causes {
			if !seen[cause.Remedy] {
				seen[cause.Remedy], remedies = true, append(remedies, cause.Remedy)
			}
		}
	})
	slices.SortStableFunc(remedies, func(a, b *Remedy) int { return min(len(a.Finalizers), 1) - min(len(b.Finalizers), 1) })
	return remedies
}
