package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// No advice may lose data.
const (
	keepBoth   = "to have the stored one instead, delete this one with a backup of its own, and restore again"
	laterFirst = "if it was deleted with a backup, restore that first"
)

// progress is how far a pass has come with one item. It lasts from one try to the next.
type progress struct {
	Result
	// lacks says what of the object is not back.
	lacks []string
	// wrote is true once a write was seen to land, or in a preview to be accepted, and created if that made the object.
	wrote, created bool
	// A controller may change an object as soon as it is there, so its content and status are each judged once.
	compared, statusJudged bool
	// finished is the uid that stood in a staged copy which was finished.
	finished types.UID
	// waits is true while there is more to do in the item's last turn.
	waits bool
	// unusable and absent are those of the item.
	unusable, absent bool
}

func (p *progress) warnf(format string, args ...any) {
	p.Warnings = with(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *progress) lackf(format string, args ...any) {
	p.lacks = with(p.lacks, fmt.Sprintf(format, args...))
}

func with(list []string, text string) []string {
	if slices.Contains(list, text) {
		return list
	}
	return append(list, text)
}

// attempt brings one item as far as its turn allows. It goes by what it finds, so it may be repeated after any step.
type attempt struct {
	*pass
	*progress
	copied
	it *item
	// last is true in the item's last turn, and patient while there is time for another try.
	last, patient bool
}

func (a *attempt) kind() kube.Resource { return a.it.resource() }

func (a *attempt) name() types.NamespacedName {
	return types.NamespacedName{Namespace: a.Target.Namespace, Name: a.Target.Name}
}

func (a *attempt) end(outcome Outcome, format string, args ...any) error {
	a.Outcome, a.Message = outcome, fmt.Sprintf(format, args...)
	return nil
}

// conclude gives the outcome of an object that is there, or in a preview would be.
func (a *attempt) conclude(otherwise string) error {
	lacks := strings.Join(a.lacks, "; ")
	switch {
	case a.wrote && a.dryRun:
		return a.end(Planned, "%s", lacks)
	case lacks != "":
		return a.end(Incomplete, "%s", lacks)
	case a.wrote:
		return a.end(Restored, "")
	default:
		return a.end(AlreadyPresent, "%s", otherwise)
	}
}

func (a *attempt) fail(err error) {
	cause := kube.FailureOf(err)
	message := cause.Message
	switch {
	case errors.Is(err, context.Canceled) && a.wrote:
		message = "the restore was broken off"
	case errors.Is(err, context.Canceled):
		message = "it was not reached"
	case cause.Reason == v1alpha1.ReasonNamespaceMissing:
		message = "its namespace is gone, and is not being restored; create it first: kubectl create namespace " + a.Target.Namespace
	case cause.Unsure:
		message += "; the write may have landed, so restore again to find out"
	}
	if a.waits = false; a.wrote && !a.dryRun && a.UID != "" {
		a.Outcome, a.Message = Incomplete, strings.Join(append(a.lacks, message, "restore again to finish it"), "; ")
	} else {
		a.Outcome, a.Message, a.UID, a.unusable = Failed, message, "", true
	}
}

// containers returns the item's Namespace and CRD, if they are being restored.
func (a *attempt) containers() []*item {
	var found []*item
	for _, k := range containersOf(a.it) {
		if container := a.byKey[k]; container != nil && container.wanted && container.whole && container != a.it {
			found = append(found, container)
		}
	}
	return found
}

func (a *attempt) run(ctx context.Context) error {
	if a.it.Reclaim != nil {
		return a.putPolicyBack(ctx)
	}
	if a.byKey[key(a.Target)] != a.it {
		return a.end(Skipped, "the backup has a later object of this name")
	}
	if why, err := a.leftToController(ctx); why != "" || err != nil {
		return errors.Join(err, a.end(Skipped, "%s", why))
	}
	containerMissing := false
	for _, container := range a.containers() {
		if container.unusable {
			return fmt.Errorf("%s must be restored first", container.Target)
		}
		containerMissing = containerMissing || (a.dryRun && container.result.Outcome == Planned && !container.isBack())
	}
	if containerMissing && a.it.whole {
		return a.create(ctx, false)
	}
	if done, err := a.createUnasked(ctx); done {
		return err
	}
	live, err := parseReply(a.client.GetRaw(ctx, a.kind(), a.name()))
	if err != nil && !errors.Is(err, kube.ErrNotFound) {
		return err
	}
	a.absent = live == nil
	if a.it.is(kube.Secrets) {
		if live, err = a.finishReplacement(ctx, live); err != nil {
			return err
		}
	}
	if a.it.is(kube.Volumes) && a.it.whole {
		if destroyed, err := a.diskDestroyed(ctx, live); destroyed || err != nil {
			return err
		}
	}
	switch {
	case live != nil:
		return a.meet(ctx, live)
	case a.it.whole:
		return a.create(ctx, true)
	case a.it.Replaced:
		return fmt.Errorf("it no longer exists, and no staged copy with its other keys (label %s) was seen; %s",
			v1alpha1.StagedLabel, laterFirst)
	default:
		return errors.New("it no longer exists, and the backup has only what was taken off it; " + laterFirst)
	}
}

// createUnasked creates an object whose name the preview found free, without asking again: a create writes over nothing.
// After a refusal the name is looked up after all. Storage always is, since a volume is written to before its claim is made.
func (a *attempt) createUnasked(ctx context.Context) (done bool, err error) {
	first := !a.dryRun && a.Action == "" && a.it.open == nil
	if !first || !a.it.absent || a.it.result.Action != Create || a.it.is(kube.Claims) || a.it.is(kube.Volumes) {
		return false, nil
	}
	before := *a.progress
	err = a.create(ctx, true)
	if err == nil || a.wrote || kube.FailureOf(err).Unsure {
		return true, err
	}
	*a.progress, a.it.absent = before, false
	return false, nil
}

// meet deals with the object that has the item's name now.
func (a *attempt) meet(ctx context.Context, live *unstructured.Unstructured) error {
	if live.GetKind() != a.Target.Kind {
		return damaged("%s are not of kind %s", a.it.Resource, a.Target.Kind)
	}
	itself := live.GetUID() == a.Target.UID
	ours := standsFor(live, a.Target.UID) || a.finished == a.Target.UID || a.UID == live.GetUID()
	if a.it.whole {
		if going, err := a.isGoing(ctx, live); going || err != nil {
			return err
		}
	}
	switch {
	case itself || a.replacedBy(live) || (!a.it.whole && (ours || a.MatchByName)):
		return a.putBack(ctx, live)
	case !a.it.whole:
		return a.inTheWay("another object has this name (uid %s), and the backup has only what was taken off the earlier one; "+
			"to put that on this one, add --match-by-name", live.GetUID())
	case a.it.is(kube.Claims):
		if elsewhere, err := a.boundElsewhere(ctx, live); elsewhere || err != nil {
			return err
		}
	}
	switch changed := lacking(a.kind(), a.object, live); {
	case (ours && a.compared) || halfRestored(live, a.Target.UID) || (ours && len(changed) == 0):
		return a.resume(ctx, live, true)
	case same(a.kind(), a.object, live):
		return a.resume(ctx, live, false)
	case ours:
		a.UID, a.unusable = live.GetUID(), a.kind().IsNamespace()
		return a.inTheWay("it was restored before, differs now in %s, and is not written over", words.List(changed))
	case a.it.isDefaultAccount():
		return a.completeAccount(ctx, live)
	case a.kind().IsNamespace():
		a.unusable = true
		return a.inTheWay("another namespace has this name (uid %s), so nothing is restored into it; pick what it is to get with --only",
			live.GetUID())
	default:
		return a.inTheWay("another object has this name (uid %s), and is not written over; %s", live.GetUID(), keepBoth)
	}
}

// inTheWay ends an item that cannot be restored. Its Secret's replacement is finished all the same.
func (a *attempt) inTheWay(format string, args ...any) error {
	if a.wrote && a.dryRun {
		return a.end(Planned, format, args...)
	}
	return a.end(InTheWay, format, args...)
}

// isGoing reports an object that is on its way out. What the removal's cascade has yet to reach is waited for.
func (a *attempt) isGoing(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	itself, terminating := live.GetUID() == a.Target.UID, live.GetDeletionTimestamp() != nil
	doomed := false
	if itself && !terminating {
		var err error
		if doomed, err = a.ownersGone(ctx, live, map[types.UID]bool{}); err != nil {
			return false, err
		}
	}
	if !doomed && !terminating {
		return false, nil
	}
	if (doomed || (itself && a.it.Content)) && a.patient && time.Since(a.began) < goneWithin {
		return true, errGoing
	}
	if a.unusable = true; doomed {
		return true, a.inTheWay("its owners are gone, and the garbage collector has yet to delete it; restore again once it is gone")
	}
	return true, a.inTheWay("it is terminating, which cannot be undone, and can take no finalizer; restore again once it is gone")
}

var errChanged = errors.New("it has changed since the preview; restore again")

// allowed keeps Apply to what the preview showed, though the cluster may have changed since. To create an object is to
// make it whole, whatever writes that takes.
func (a *attempt) allowed(action Action, fields []string) error {
	shown := a.it.result
	if a.Action == Finish {
		action = Finish
	}
	switch {
	case a.dryRun:
		a.Action, a.Fields = action, fields
	case shown.Action == Create && a.it.whole:
		a.Action, a.Fields = Create, shown.Fields
	case action != shown.Action || slices.ContainsFunc(fields, func(name string) bool { return !slices.Contains(shown.Fields, name) }):
		return errChanged
	case len(a.Fields) == 0: // A later try has less left to do.
		a.Action, a.Fields = action, fields
	}
	return nil
}

// written records a write that the server took, or in a preview would be sent.
func (a *attempt) written(sent *unstructured.Unstructured) error {
	if a.wrote = true; !a.dryRun || !a.KeepObjects {
		return nil
	}
	shown := sent.DeepCopy()
	shown.SetManagedFields(nil)
	if a.it.is(kube.Secrets) {
		shown.SetAnnotations(nil)
		delete(shown.Object, "data")
		delete(shown.Object, "stringData")
	}
	where, err := a.backup.spool.put(encode(shown))
	a.sent = &where
	return err
}
