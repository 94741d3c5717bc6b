package diagnose

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/usage"
)

// The kinds of blocker that are no objects.
const (
	FinalizerBlocker = "Finalizer"
	UnseenBlocker    = "Unseen"
)

// Cause is a blocker at which the search ends: the thing that a person has to change.
type Cause struct {
	v1alpha1.Blocker
	// Reason is empty for a wait that is in order.
	Reason v1alpha1.Reason
	// Permanent is true when no waiting will end it.
	Permanent bool
	// Binding is the binding of an admission policy.
	Binding string

	// The rest is for a Report. Secondary marks a cause that matters only after the others have gone.
	Secondary bool
	Evidence  []string
	Remedy    *Remedy
	// about is the object that the remedy acts on, where it is known already.
	about inventory.Item
	// inRing marks a member of a ring. The one at which to break it is Permanent.
	inRing bool
}

func (c Cause) weight() int {
	switch {
	case c.Permanent:
		return 2
	case c.Reason != "":
		return 1
	case c.Kind == UnseenBlocker:
		return -1
	default:
		return 0
	}
}

func causesOf(failure *kube.Failure) []Cause {
	permanent := slices.Contains([]v1alpha1.Reason{
		v1alpha1.ReasonAdmissionDenied, v1alpha1.ReasonUnreadable, v1alpha1.ReasonTooLarge, v1alpha1.ReasonNamespaceMissing, v1alpha1.ReasonUnknownKind,
	}, failure.Reason)
	var causes []Cause
	for _, blocker := range failure.Blockers {
		causes = append(causes, Cause{Blocker: blocker, Reason: failure.Reason, Permanent: permanent, Binding: failure.Binding})
	}
	return causes
}

// distinct keeps the first cause that names each thing.
func distinct(causes []Cause) []Cause {
	named := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(causes), func(c Cause) bool {
		again := named[subject(c.Blocker)]
		named[subject(c.Blocker)] = true
		return again
	})
}

// prerequisite is an object that must go before another can. Its role says why.
type prerequisite struct {
	inventory.Item
	role string
}

// findings are what holds one object directly. A status gets their summary, and the plugin a tree of them.
type findings struct {
	causes []Cause
	// doomed are objects that Kubernetes deletes by itself, and users those that it waits for someone to delete.
	doomed, users []prerequisite
	// overdue is true when Kubernetes should have let the object go, so that admission was asked about it.
	overdue bool
}

func (f findings) isEmpty() bool { return len(f.causes)+len(f.doomed)+len(f.users) == 0 }

// investigate looks into a terminating object.
func (d *Diagnoser) investigate(ctx context.Context, c inventory.Item) findings {
	var f findings
	if c.Resource.IsContainer() {
		f = d.inside(ctx, d.contents(ctx, c))
	} else if awaitsDependents(c.Object) {
		f = d.dependents(ctx, c)
	}
	return d.nearby(ctx, c, f)
}

// nearby adds to f what can be learnt without a survey.
func (d *Diagnoser) nearby(ctx context.Context, c inventory.Item, f findings) findings {
	o := c.Object
	users, _ := usage.New(d.reader, nil).StorageUsers(ctx, *c.Resource, o, o.Finalizers) // What cannot be seen is not named.
	for _, user := range users {
		f.users = append(f.users, prerequisite{user.Item, user.Role + "; " + user.Cure})
	}
	waitsForNode := c.Resource.Is(kube.Pods) && o.GraceSeconds > 0
	if waitsForNode {
		f.causes = append(f.causes, d.node(ctx, c)...)
	}
	unexplained := leftToKubernetes(o) && f.isEmpty()
	if !d.isOverdue(o) {
		return f
	}
	if waitsForNode { // The kubelet ends a Pod with a second DELETE.
		f.causes = append(f.causes, d.probe(ctx, c, probeDelete)...)
	}
	if f.overdue = unexplained || (d.effort.thorough && len(o.Finalizers) > 0); f.overdue {
		f.causes = append(f.causes, d.probe(ctx, c, probeUpdate)...)
	}
	if unexplained && len(f.causes) == 0 && !d.effort.thorough {
		f.causes = d.suspects(ctx, c)
	}
	return f
}

// nodeOf returns the node of a Pod, if it has one, and what is seen to be wrong with that.
func (d *Diagnoser) nodeOf(ctx context.Context, o *kube.Object) (name, trouble string) {
	pod, err := kube.GetAs[corev1.Pod](ctx, d.client, kube.Pods, o.Key())
	if err != nil || pod.UID != o.UID || pod.Spec.NodeName == "" {
		return "", ""
	}
	node, err := inventory.Get[corev1.Node](ctx, d.reader, kube.Nodes, types.NamespacedName{Name: pod.Spec.NodeName})
	if errors.Is(err, kube.ErrNotFound) {
		trouble = "does not exist"
	} else if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		trouble = "is not Ready"
	}
	return pod.Spec.NodeName, trouble
}

// node names the node whose kubelet a terminating Pod waits for.
func (d *Diagnoser) node(ctx context.Context, pod inventory.Item) []Cause {
	name, trouble := d.nodeOf(ctx, pod.Object)
	if name == "" {
		return nil
	}
	if trouble != "" {
		trouble = "it " + trouble + ", and "
	}
	return []Cause{{about: pod, Blocker: v1alpha1.Blocker{Kind: kube.Nodes.Kind, Name: name,
		Message: trouble + "its kubelet must confirm that Pod " + pod.Object.Name + " has stopped" +
			"; if the machine is off for good, delete the Pod with gracePeriodSeconds: 0"}}}
}
