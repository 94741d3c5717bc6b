package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	restoreWorkers = 16
	// A new CRD takes a moment to be served, and a busy object may change between its read and its patch.
	retryFor, retryEvery = 30 * time.Second, 200 * time.Millisecond
)

// Action is what restoring an object takes.
type Action string

// The actions.
const (
	Create  Action = "Create"
	PutBack Action = "PutBack"
)

// Outcome is what became of one object of a backup.
type Outcome string

// The outcomes. InTheWay and Failed are those of an object that is not as it was stored.
const (
	Planned        Outcome = "Planned"
	Restored       Outcome = "Restored"
	AlreadyPresent Outcome = "AlreadyPresent"
	Skipped        Outcome = "Skipped"
	InTheWay       Outcome = "InTheWay"
	Failed         Outcome = "Failed"
)

// Result is what became, or would become, of one object. It has no value of a Secret.
type Result struct {
	// Target has the uid that was stored, and UID that of the object which stands for it now.
	Target  v1alpha1.ObjectReference `json:"target"`
	UID     types.UID                `json:"uid,omitempty"`
	Outcome Outcome                  `json:"outcome"`
	Action  Action                   `json:"action,omitempty"`
	// Fields names what is put back, as in key:NAME.
	Fields   []string `json:"fields,omitempty"`
	Message  string   `json:"message,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Object is, in a preview, what would be sent. A Secret is shown without its data and annotations.
	Object *unstructured.Unstructured `json:"object,omitempty"`
}

func (r *Result) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// item is one object of a backup.
type item struct {
	entry
	// whole is the stored object with its fields put back, if it was stored whole.
	whole *unstructured.Unstructured
	// wave says when it is restored: after its containers and owners.
	wave int
	// result is that of the latest pass. Later waves read it.
	result Result
	// unusable marks a container into which nothing can be restored.
	unusable bool
}

// Restoration brings the objects of a backup back, as the client's user.
type Restoration struct {
	client *kube.Client
	waves  [][]*item
	byUID  map[types.UID]*item
	byKey  map[string]*item
	kinds  sync.Map
}

// Restoration plans to restore the objects that are wanted.
func (b *Backup) Restoration(client *kube.Client, wanted func(kube.Resource, v1alpha1.ObjectReference) bool) *Restoration {
	r := &Restoration{client: client, byUID: map[types.UID]*item{}, byKey: map[string]*item{}}
	items := slices.DeleteFunc(b.items(), func(it *item) bool { return !wanted(it.resource(), it.Target) })
	for _, it := range items {
		if it.Object != nil {
			it.whole, _ = parse(it.Object) // It was valid when it was read.
			putBack(it.whole, it.Fields)
			it.Object = nil
		}
		r.byUID[it.Target.UID], r.byKey[key(it.Target)] = it, it
	}
	waves := map[int][]*item{}
	for _, it := range items {
		wave := r.place(it)
		waves[wave] = append(waves[wave], it)
	}
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		slices.SortStableFunc(waves[wave], func(a, b *item) int { return compareTargets(a.Target, b.Target) })
		r.waves = append(r.waves, waves[wave])
	}
	return r
}

// place gives an item its wave. In a cycle of owners, one comes before its owner.
func (r *Restoration) place(it *item) int {
	if it.wave == 0 {
		it.wave = rank(it.resource())
		wave := it.wave
		if !it.resource().IsContainer() {
			for _, ref := range it.owners() {
				if owner := r.byUID[ref.UID]; owner != nil {
					wave = max(wave, r.place(owner)+1)
				}
			}
		}
		it.wave = wave
	}
	return it.wave
}

// Preview says what Apply would do. The server answers each write as a dry run, as far as it can yet.
func (r *Restoration) Preview(ctx context.Context) []Result { return r.pass(ctx, true) }

// Apply does what the preview showed as planned, and no more.
func (r *Restoration) Apply(ctx context.Context) []Result { return r.pass(ctx, false) }

func (r *Restoration) pass(ctx context.Context, dryRun bool) []Result {
	var results []Result
	for _, wave := range r.waves {
		// What the server refuses now it may take once the earlier objects are there.
		early := dryRun && slices.ContainsFunc(results, func(result Result) bool { return result.Outcome == Planned })
		var group errgroup.Group
		group.SetLimit(restoreWorkers)
		for _, it := range wave {
			if dryRun || it.result.Outcome == Planned {
				group.Go(func() error {
					r.restore(ctx, it, dryRun, early)
					return nil
				})
			}
		}
		_ = group.Wait() // Failures are results.
		for _, it := range wave {
			results = append(results, it.result)
		}
	}
	return results
}

// attempt is one try at one item.
type attempt struct {
	*Restoration
	*item
	Result
	dryRun, early bool
}

func (r *Restoration) restore(ctx context.Context, it *item, dryRun, early bool) {
	for deadline := time.Now().Add(retryFor); ; time.Sleep(retryEvery) {
		a := attempt{Restoration: r, item: it, Result: Result{Target: it.Target}, dryRun: dryRun, early: early}
		err := a.run(ctx)
		unserved := kube.Failed(err, v1alpha1.ReasonUnknownKind) && slices.ContainsFunc(a.containers(), func(c *item) bool { return c.result.Outcome == Restored })
		if (unserved || errors.Is(err, kube.ErrStale) || errors.Is(err, kube.ErrExists)) && time.Now().Before(deadline) {
			continue
		}
		if err != nil {
			a.Outcome, a.Message, it.unusable = Failed, explain(it.Target, err), true
		}
		it.result = a.Result
		return
	}
}

func explain(target v1alpha1.ObjectReference, err error) string {
	switch cause := kube.FailureOf(err); {
	case errors.Is(err, context.Canceled):
		return "it was not reached"
	case cause.Reason == v1alpha1.ReasonNamespaceMissing:
		return "its namespace is gone, and is not in the backup; create it first: kubectl create namespace " + target.Namespace
	case cause.Unsure:
		return cause.Message + "; the write may have landed, so restore again to find out"
	default:
		return cause.Message
	}
}

// containers returns the item's Namespace and CRD, if they are being restored.
func (a *attempt) containers() []*item {
	var found []*item
	for _, ref := range []v1alpha1.ObjectReference{
		kube.Namespaces.Ref(&kube.Object{Name: a.entry.Target.Namespace}),
		kube.CRDs.Ref(&kube.Object{Name: a.resource().GroupResource().String()}),
	} {
		if container := a.byKey[key(ref)]; container != nil && container.whole != nil && container.wave < a.wave {
			found = append(found, container)
		}
	}
	return found
}

func (a *attempt) end(outcome Outcome, format string, args ...any) error {
	a.Outcome, a.Message = outcome, fmt.Sprintf(format, args...)
	return nil
}

func (a *attempt) run(ctx context.Context) error {
	if a.byKey[key(a.entry.Target)] != a.item {
		return a.end(Skipped, "the backup has a later object of this name")
	}
	if maker := a.madeBy(); maker != "" {
		return a.end(Skipped, "%s makes it again", maker)
	}
	for _, container := range a.containers() {
		if container.unusable {
			return fmt.Errorf("%s must be restored first", container.Target)
		}
		if a.dryRun && container.result.Outcome == Planned && a.whole != nil {
			return a.create(ctx, false)
		}
	}
	body, err := a.client.GetRaw(ctx, a.resource(), types.NamespacedName{Namespace: a.entry.Target.Namespace, Name: a.entry.Target.Name})
	if errors.Is(err, kube.ErrNotFound) {
		if a.whole == nil && a.Replaced {
			return fmt.Errorf("it no longer exists; if its replacement or a restore was broken off, first restore the staged copy that has its other keys: kubectl get secrets -n %s -l %s",
				a.entry.Target.Namespace, v1alpha1.StagedLabel)
		}
		if a.whole == nil {
			return fmt.Errorf("it no longer exists, and the backup has only what was taken off it")
		}
		return a.create(ctx, true)
	} else if err != nil {
		return err
	}
	live, err := parse(body)
	if err != nil {
		return err
	}
	return a.meet(ctx, live)
}

// meet deals with the object that has the item's name now.
func (a *attempt) meet(ctx context.Context, live *unstructured.Unstructured) error {
	itself := live.GetUID() == a.entry.Target.UID
	switch {
	case live.GetKind() != a.entry.Target.Kind:
		return damaged("%s are not of kind %s", a.Resource, a.entry.Target.Kind)
	case a.whole != nil && live.GetDeletionTimestamp() != nil:
		a.unusable = true
		return a.end(InTheWay, "it is terminating, which cannot be undone, and can take no finalizer; restore again once it is gone")
	case itself || a.replacedBy(live):
		a.UID = live.GetUID()
		return a.putBack(ctx, live)
	case a.whole != nil && same(a.resource(), a.whole, live):
		a.UID = live.GetUID()
		return a.end(AlreadyPresent, "an object with the same content is there")
	case a.whole != nil && a.isDefaultAccount():
		return a.complete(ctx, live)
	case a.whole != nil && a.resource().IsNamespace():
		a.unusable = true
		return a.end(InTheWay, "another namespace has this name (uid %s), so nothing is restored into it; pick what it is to get with --only", live.GetUID())
	default:
		return a.end(InTheWay, "another object has this name (uid %s), and is not written over; delete it first if the stored one is wanted", live.GetUID())
	}
}

// allowed keeps Apply to what the preview showed, though the cluster may have changed since.
func (a *attempt) allowed(action Action, fields []string) error {
	shown := a.result
	if !a.dryRun && (action != shown.Action || slices.ContainsFunc(fields, func(name string) bool { return !slices.Contains(shown.Fields, name) })) {
		return errors.New("it has changed since the preview; restore again")
	}
	a.Action, a.Fields = action, fields
	return nil
}

// written records a write that the server took.
func (a *attempt) written(sent *unstructured.Unstructured) {
	a.Outcome = Restored
	if a.dryRun {
		a.Outcome, a.Object = Planned, sent.DeepCopy()
		a.Object.SetManagedFields(nil)
		if a.resource().Is(kube.Secrets) {
			a.Object.SetAnnotations(nil)
			delete(a.Object.Object, "data")
			delete(a.Object.Object, "stringData")
		}
	}
}
