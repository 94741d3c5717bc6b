// Package diagnose finds out why an object is still there. It reads as the removal's account, and gives what it
// can where that account may see less.
package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// A survey lists every kind, so surveys are rationed: none for an object that has only just been deleted, a few in
// each pass, and a rest between two for one object that grows with what the last one cost.
const (
	surveyAfter    = 2 * time.Second
	surveysPerPass = 8
	surveyRest     = 4 * time.Second
	surveyDuty     = 20
)

// Diagnoser answers questions about the surroundings of objects. It remembers what it has read, so one serves for a
// few seconds and is then replaced.
type Diagnoser struct {
	client  *kube.Client
	memo    sync.Map
	now     func() time.Time
	surveys atomic.Int32
}

// New returns a diagnoser that reads through client.
func New(client *kube.Client, now func() time.Time) *Diagnoser {
	return &Diagnoser{client: client, now: now}
}

// Diagnosis is what holds a terminating object, apart from its own finalizers.
type Diagnosis struct {
	Reason   v1alpha1.Reason
	Blockers []v1alpha1.Blocker
	// Partial is true when the picture can change without any change to the object itself.
	Partial bool
	// Permanent is true when no waiting will end it.
	Permanent bool
	// At is when the survey was made, if there was one.
	At      time.Time
	expires time.Time
}

// Examine diagnoses a terminating object. It returns previous while another survey is not yet in order.
func (d *Diagnoser) Examine(ctx context.Context, r kube.Resource, o *kube.Object, previous *Diagnosis) *Diagnosis {
	found := &Diagnosis{Reason: v1alpha1.ReasonStillTerminating}
	if r.IsContainer() || slices.Contains(o.Finalizers, metav1.FinalizerDeleteDependents) {
		found.Partial = true
		start := d.now()
		if start.Sub(o.Deleted) < surveyAfter || (previous != nil && start.Before(previous.expires)) ||
			d.surveys.Add(1) > surveysPerPass {
			if previous != nil && previous.Partial {
				return previous
			}
			return found
		}
		if r.IsContainer() {
			found = d.Holding(ctx, d.Contents(ctx, r, o), nil)
		} else {
			found.Blockers = d.dependents(ctx, o)
		}
		found.At = start
		found.expires = d.now().Add(max(surveyRest, surveyDuty*d.now().Sub(start)))
		return found
	}
	if r.Is(kube.Pods) {
		found.Blockers = d.node(ctx, o)
	} else if users, err := d.VolumeUsers(ctx, r, o); err == nil {
		found.Blockers = users
	}
	return found
}

// Finalizers names each finalizer of an object with the field manager that set it.
func Finalizers(r kube.Resource, o *kube.Object) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, name := range kube.AllFinalizers(r, o) {
		if !slices.ContainsFunc(blockers, func(b v1alpha1.Blocker) bool { return b.Name == name }) {
			blockers = append(blockers, v1alpha1.Blocker{Kind: "Finalizer", Name: name, Message: origin(o, name) + advice(name)})
		}
	}
	return blockers
}

func origin(o *kube.Object, finalizer string) string {
	if managers := kube.Managers(o.WritersOf(finalizer)); len(managers) > 0 {
		return "set by " + words.List(managers) + "; "
	}
	return ""
}

func advice(finalizer string) string {
	switch finalizer {
	case NamespaceFinalizer, CRDFinalizer:
		return "Kubernetes takes it off once nothing is left inside"
	case metav1.FinalizerDeleteDependents:
		return "Kubernetes takes it off once the dependents are gone"
	case metav1.FinalizerOrphanDependents:
		return "Kubernetes takes it off once the dependents are released"
	case ClaimProtection, VolumeProtection:
		return "Kubernetes takes it off once nothing uses the volume"
	default:
		return "let its controller finish or, if that is gone for good, name it in a FinalizerRemoval"
	}
}

// Describe puts the first blocker in a sentence, and counts the others.
func Describe(blockers []v1alpha1.Blocker) string {
	b := blockers[0]
	text := fmt.Sprintf("held by %s (%s)", v1alpha1.ObjectReference{Kind: b.Kind, Namespace: b.Namespace, Name: b.Name}, b.Message)
	if len(blockers) > 1 {
		text += fmt.Sprintf(" and %d more, see blockers", len(blockers)-1)
	}
	return text
}

// blockerFor names an object that is in the way, with what holds it in turn.
func blockerFor(r kube.Resource, o *kube.Object, role string) v1alpha1.Blocker {
	message := role
	if len(o.Finalizers) > 0 {
		held := make([]string, len(o.Finalizers))
		for i, name := range o.Finalizers {
			held[i] = name
			if by := origin(o, name); by != "" {
				held[i] += " " + strings.TrimSuffix(by, "; ")
			}
		}
		message += ", with " + words.Named("finalizer", held)
	}
	if !o.Terminating() {
		message += "; Kubernetes has not deleted it yet"
	} else if len(o.Finalizers) > 0 {
		message += "; let the owner finish, or name the finalizer in a FinalizerRemoval"
	}
	return v1alpha1.Blocker{Kind: r.Kind, Namespace: o.Namespace, Name: o.Name, Message: message}
}

func (d *Diagnoser) dependents(ctx context.Context, owner *kube.Object) []v1alpha1.Blocker {
	inventory := d.survey(ctx, owner.Namespace, func(o *kube.Object) bool {
		return slices.ContainsFunc(o.Owners, func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.UID && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
		})
	})
	var blockers []v1alpha1.Blocker
	for _, content := range inventory.Objects[:min(len(inventory.Objects), namedContents)] {
		blockers = append(blockers, blockerFor(*content.Resource, content.Object, "a dependent that must go first"))
	}
	return blockers
}
