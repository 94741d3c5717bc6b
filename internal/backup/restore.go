package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	// restoreMemory bounds the weight of the items that are worked on at once, and restoreWorkers their number.
	restoreMemory, restoreWorkers = 16 << 20, 16
	// A new CRD takes a moment to be served, a claim to be bound, and a busy object may change between a read and a patch.
	retryFor, shortestPause, longestPause = 30 * time.Second, 20 * time.Millisecond, 500 * time.Millisecond
	// goneWithin is how long a pass waits for the garbage collector to end what the removal began.
	goneWithin = 15 * time.Second
	// unsureTries is how often an item is tried when the server does not answer.
	unsureTries = 3
)

// Action is what restoring an object takes.
type Action string

// The actions. Finish is for an immutable Secret whose replacement was broken off.
const (
	Create  Action = "Create"
	PutBack Action = "PutBack"
	Finish  Action = "Finish"
)

// Outcome is what became of one object of a backup.
type Outcome string

// The outcomes. Restored and AlreadyPresent mean whole. With Incomplete the object is back, and something of it is not.
const (
	Planned        Outcome = "Planned"
	Restored       Outcome = "Restored"
	AlreadyPresent Outcome = "AlreadyPresent"
	Skipped        Outcome = "Skipped"
	Incomplete     Outcome = "Incomplete"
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
	// Object is what a preview would send, once WithObject has fetched it. A Secret is without its data and annotations.
	Object json.RawMessage `json:"object,omitempty"`

	sent *span
}

// Options say what is restored, and how.
type Options struct {
	// Only, if set, picks the objects. What went with one comes back too.
	Only func(kube.Resource, v1alpha1.ObjectReference) bool
	// SkipStatus leaves out the status of custom resources.
	SkipStatus bool
	// MatchByName puts fields back on an object that has only the name of the one that lost them.
	MatchByName bool
	// KeepObjects has a preview keep what it would send, for WithObject.
	KeepObjects bool
}

// Restoration brings the objects of a backup back, as the client's user.
type Restoration struct {
	Options
	backup *Backup
	client *kube.Client
	waves  []*wave
	// These have the items that are not wanted too.
	byUID map[types.UID]*item
	byKey map[string]*item
}

// wave has the items of one turn, and those of earlier turns for which it is the last.
type wave struct{ finishing, items []*item }

// pass is one way through the waves.
type pass struct {
	*Restoration
	dryRun bool
	began  time.Time
	// early is true in a preview once something is planned: the server may refuse now what it takes after that.
	early bool
	// kinds has the kinds of owners, and staged the unfinished replacements of each namespace.
	kinds, staged sync.Map
	replacer      *Replacer
}

// Preview says what Apply would do. The server answers each write as a dry run, as far as it can yet.
func (r *Restoration) Preview(ctx context.Context) []Result {
	r.walk(ctx, true)
	for _, w := range slices.Backward(r.waves) {
		for _, it := range w.items {
			r.holdForOwner(it)
		}
	}
	return r.results()
}

// Apply does what the preview showed as planned, and no more.
func (r *Restoration) Apply(ctx context.Context) []Result {
	r.walk(ctx, false)
	return r.results()
}

// WithObject adds to the result of a preview what would be sent.
func (r *Restoration) WithObject(result Result) (Result, error) {
	var err error
	if result.sent != nil {
		result.Object, err = r.backup.spool.get(*result.sent)
	}
	return result, err
}

func (r *Restoration) results() (results []Result) {
	for _, w := range r.waves {
		for _, it := range w.items {
			results = append(results, it.result)
		}
	}
	return results
}

func (r *Restoration) walk(ctx context.Context, dryRun bool) {
	p := &pass{Restoration: r, dryRun: dryRun, began: time.Now(), replacer: NewReplacer(r.client, "restore")}
	planned := func(it *item) bool { return it.result.Outcome == Planned }
	for _, w := range r.waves {
		p.each(ctx, w.finishing, func(it *item) bool { return it.open != nil })
		if !dryRun {
			r.awaitBindings(ctx, w.items)
		}
		p.each(ctx, w.items, func(it *item) bool { return dryRun || planned(it) })
		p.early = dryRun && (p.early || slices.ContainsFunc(w.items, planned))
	}
}

// each restores items side by side. Their results change only when all are done, so that none sees another's change.
func (p *pass) each(ctx context.Context, items []*item, due func(*item) bool) {
	var (
		running sync.WaitGroup
		memory  = semaphore.NewWeighted(restoreMemory)
		ends    = make([]*progress, len(items))
	)
	for i, it := range items {
		if !due(it) {
			continue
		}
		weight := min(max(it.weight, restoreMemory/restoreWorkers), restoreMemory)
		_ = memory.Acquire(context.WithoutCancel(ctx), weight) // Every item gets a result, if only that it was not reached.
		running.Go(func() {
			defer memory.Release(weight)
			ends[i] = p.restore(ctx, it)
		})
	}
	running.Wait()
	for i, it := range items {
		if end := ends[i]; end != nil {
			it.result, it.unusable, it.absent, it.open = end.Result, end.unusable, end.absent, nil
			if end.waits {
				it.open = end
			}
		}
	}
}

// errNotYet asks for another try, and errGoing for one once the object that has the name is gone.
var errNotYet, errGoing = errors.New("not yet"), errors.New("it is about to go")

func (p *pass) restore(ctx context.Context, it *item) *progress {
	a := attempt{pass: p, it: it, progress: &progress{Result: Result{Target: it.Target}}, last: it.last == it.turn}
	if it.open != nil {
		a.progress, a.last = it.open, true
	}
	var err error
	if a.copied, err = p.backup.load(it); err != nil {
		a.fail(err)
		return a.progress
	}
	deadline, unsure := time.Now().Add(retryFor), 0
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		a.patient, a.waits = time.Now().Before(deadline) && ctx.Err() == nil, false
		err := a.run(ctx)
		if err == nil {
			return a.progress
		}
		unanswered := kube.Failed(err, v1alpha1.ReasonAPIUnavailable)
		if unanswered {
			unsure++
		}
		unserved := kube.Failed(err, v1alpha1.ReasonUnknownKind) && slices.ContainsFunc(a.containers(), (*item).isNewCRD)
		passing := errors.Is(err, errNotYet) || errors.Is(err, errGoing) || errors.Is(err, kube.ErrStale) || errors.Is(err, kube.ErrExists)
		if !a.patient || (!passing && !unserved && (!unanswered || unsure == unsureTries)) {
			a.fail(err)
			return a.progress
		}
		time.Sleep(pause)
	}
}

// isBack reports whether an object stands for the item now.
func (it *item) isBack() bool { return it.result.UID != "" }

func (it *item) isNewCRD() bool { return it.is(kube.CRDs) && it.isBack() && it.result.Action != "" }

// holdForOwner keeps a workload from being created, and so from running, when its owner will not be.
func (r *Restoration) holdForOwner(it *item) {
	if it.result.Outcome != Planned || it.result.Action != Create || it.stage() < pods {
		return
	}
	for _, ref := range it.Owners {
		o := r.restoring(ref.UID)
		if o != nil && !o.isBack() && (o.result.Outcome == InTheWay || o.result.Outcome == Failed) {
			it.result = Result{Target: it.Target, Outcome: Failed, Message: fmt.Sprintf("its owner %s must be restored first", o.Target)}
		}
	}
}
