package engine

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// When something comes back flapRounds times in a row, each within flapWindow, it is left alone for the cooldown.
const (
	flapRounds = 3
	flapWindow = 2 * time.Hour
	cooldown   = 10 * time.Minute
	// replacedWithin is how soon after a delete a controller's new object is taken for a replacement.
	replacedWithin = time.Minute
	// maxMarks bounds the memory. Past it, what was taken only once is forgotten after the cooldown.
	maxMarks = 50_000
)

// mark names something that was taken, in such a way that its return can be recognised.
type mark struct {
	kind   string
	object types.NamespacedName
	// what is a finalizer, key or field; or action.DeleteEffect; or empty, where object is the controller.
	what string
	// uid is set for a terminating object, since the same finalizer on a later one of its name is new work.
	uid types.UID
}

func marksOf(s *action.Subject, c action.Change) []mark {
	if len(c.Steps) == 0 {
		return nil
	}
	o, first := s.Object, action.Change{Steps: c.Steps[:1]}
	var marks []mark
	for _, what := range first.Effects() {
		m := mark{kind: s.Resource.Kind, object: o.Key(), what: what}
		if o.Terminating() {
			m.uid = o.UID
		} else if owner := o.Replacer(); owner != nil && what == action.DeleteEffect {
			marks = append(marks, mark{kind: m.kind, object: types.NamespacedName{Namespace: o.Namespace, Name: owner.Name}, uid: owner.UID})
		}
		marks = append(marks, m)
	}
	return marks
}

// flapDetector remembers what a standing rule has taken lately, to notice a writer that keeps putting it back.
type flapDetector struct {
	mu      sync.Mutex
	history map[mark]*flap
	swept   time.Time
}

type flap struct {
	// first and last bound the takings since the last return; first is zero once that has been counted.
	first, last time.Time
	returns     int
	until       time.Time
}

func (d *flapDetector) taken(marks []mark, now time.Time) {
	if len(marks) == 0 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.history == nil {
		d.history = map[mark]*flap{}
	}
	if crowded := len(d.history) > maxMarks; now.Sub(d.swept) > time.Minute {
		d.swept = now
		maps.DeleteFunc(d.history, func(_ mark, f *flap) bool {
			return now.Sub(f.last) > flapWindow || (crowded && f.returns == 0 && now.Sub(f.last) > cooldown)
		})
	}
	for _, m := range marks {
		if d.history[m] == nil {
			d.history[m] = &flap{}
		}
		f := d.history[m]
		f.last = now
		if f.first.IsZero() {
			f.first = now
		}
	}
}

func (d *flapDetector) knows(marks []mark) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(marks, func(m mark) bool { return m.what != "" && d.history[m] != nil })
}

// seen records that an object has the marks. It returns until when that is to be left alone, or zero, and for which.
func (d *flapDetector) seen(marks []mark, o *kube.Object, now time.Time) (until time.Time, flapping mark) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range marks {
		f := d.history[m]
		if f == nil {
			continue
		}
		back, within := now, flapWindow
		if m.what == "" {
			back, within = o.Created, replacedWithin
		}
		// A controller's older objects are no returns. A creationTimestamp is cut to seconds.
		if !f.first.IsZero() && !back.Before(f.first.Truncate(time.Second)) {
			f.first, f.returns = time.Time{}, f.returns+1
			if back.Sub(f.last) > within {
				f.returns = 0
			}
			if f.returns >= flapRounds {
				f.until = now.Add(cooldown)
			}
		}
		if f.until.After(Later(now, until)) {
			until, flapping = f.until, m
		}
	}
	return until, flapping
}

// mayFlap reports whether an object is new work of a standing rule, and so may be something that has come back.
func (w *worker) mayFlap(t *task) bool {
	return t.following == watched && !t.Touched() && !w.spec.DryRun
}

// checkFlaps holds back a change to something that keeps coming back.
func (w *worker) checkFlaps(ctx context.Context, s *action.Subject, d decision, justRead bool) (decision, error) {
	marks := marksOf(s, d.change)
	if w.flaps.knows(marks) && !justRead {
		return d, kube.ErrStale // A watch can still show what was taken a moment ago.
	}
	until, flapping := w.flaps.seen(marks, s.Object, w.Clock.Now())
	if !until.IsZero() {
		d.verdict, d.finding = wait, finding{report: w.contested(ctx, s, d.change, flapping, until), due: until, writes: true}
	}
	return d, nil
}

// contested reports an object that is left alone for a while, and names the other side of the fight.
func (w *worker) contested(ctx context.Context, s *action.Subject, c action.Change, flapping mark, until time.Time) *action.Report {
	o, taking := s.Object, c.Steps[0].Taking
	what, writers := words.List(taking), o.WritersOf(taking...)
	switch flapping.what {
	case "":
		what, writers = "a replacement", nil
	case action.DeleteEffect:
		what, writers = "it", o.Writers
	}
	var (
		blockers []v1alpha1.Blocker
		names    []string
	)
	if owner := o.Controller(); owner != nil {
		blockers = append(blockers,
			v1alpha1.Blocker{Kind: owner.Kind, Namespace: o.Namespace, Name: owner.Name, Message: "controls the object; make the change there"})
		names = append(names, owner.Kind+" "+owner.Name)
	}
	if o.TrackedBy != "" {
		names = append(names, o.TrackedBy)
	}
	for _, manager := range kube.Managers(writers) {
		blockers = append(blockers,
			v1alpha1.Blocker{Kind: "FieldManager", Name: manager, Message: "writes " + what + " back; stop it from doing so"})
		names = append(names, "field manager "+manager)
	}
	if len(names) == 0 {
		names = []string{"a writer that left no name"}
	}
	if !s.Changed() && o.Terminating() { // Nothing can be added to it, so it is the write itself that is undone.
		blockers = append(blockers, w.executor.Diagnoser.Mutators(ctx, *s.Resource)...)
	}
	report := s.Report(v1alpha1.OutcomeBlocked, v1alpha1.ReasonContested,
		"%s came back %d times in a row, so Excise leaves it alone until %s; it is put back by %s, so change it there",
		what, flapRounds, until.UTC().Format(time.RFC3339), words.List(names))
	report.Blockers = blockers
	return report
}
