package action

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// Guards say why an object may not be written to, or "" if it may.
type Guards interface {
	Protects(ctx context.Context, r kube.Resource, o *kube.Object, deleting bool) (string, error)
}

// Env is what an action works with during one pass over a removal's objects. Every write goes through it, so that
// each is judged from its reply, recorded on its task and logged.
type Env struct {
	Client      *kube.Client
	Diagnoser   *diagnose.Diagnoser
	Guards      Guards
	Log         logr.Logger
	Now         func() time.Time
	DryRun      bool
	Concurrency int
}

// Edit is a write that takes finalizers or keys off an object.
type Edit struct {
	Noun   string
	Taking []string
	// Warnings hold if the write lands.
	Warnings []string
	Send     func() (*kube.Object, error)
	// Present returns the finalizers or keys that an object has.
	Present func(*kube.Object) []string
}

// Apply sends an edit and judges it from the object in the reply.
func (e *Env) Apply(ctx context.Context, t *Task, edit Edit) error {
	reply, err := edit.Send()
	if err != nil {
		if e.noteUnsure(t, err) {
			t.unconfirmed = appendNew(t.unconfirmed, edit.Taking)
			t.Warnings = appendNew(t.Warnings, edit.Warnings)
		}
		return err
	}
	present := edit.Present(reply)
	var taken, kept []string
	for _, name := range edit.Taking {
		if slices.Contains(present, name) {
			kept = append(kept, name)
		} else {
			taken = append(taken, name)
		}
	}
	if len(taken) > 0 {
		t.Warnings = appendNew(t.Warnings, edit.Warnings)
	}
	if !e.DryRun {
		t.Object = reply
		if len(taken) > 0 {
			t.credit(taken)
			e.logChange(t, "Removed "+edit.Noun+"s", "removed", taken, "warnings", edit.Warnings)
		}
	}
	if len(kept) > 0 {
		return kube.Failf(v1alpha1.ReasonContested,
			"the server accepted the change, but its reply still has %s; a mutating webhook or policy puts it back, so change that first",
			words.Named(edit.Noun, kept)).With(e.Diagnoser.Mutators(ctx, *t.Resource)...)
	}
	return nil
}

// NeedsDelete reports whether a DELETE would advance the object's end. One that is terminating already is not sent
// another without need, since the new propagation policy would take off an orphan or foregroundDeletion finalizer.
func NeedsDelete(t *Task, how v1alpha1.DeleteOptions) bool {
	o := t.Object
	if !o.Terminating() {
		return true
	}
	shortens := how.GracePeriodSeconds != nil && *how.GracePeriodSeconds < o.GraceSeconds
	return t.Deletion == nil && (shortens || kube.Released(*t.Resource, o))
}

// Delete sends the typed DELETE. It returns a report when the reply settles the matter, and else kube.ErrStale, so
// that the object is looked for. A dry run that is accepted returns neither.
func (e *Env) Delete(ctx context.Context, t *Task, how v1alpha1.DeleteOptions) (*Report, error) {
	reply, err := e.Client.Delete(ctx, *t.Resource, t.Object, how, e.DryRun)
	if err != nil {
		e.noteUnsure(t, err)
		return nil, err
	}
	if reply.Outcome == v1alpha1.OutcomeNotFound || reply.Outcome == v1alpha1.OutcomeReplaced {
		report := t.Gone(reply.Outcome)
		report.Deletion = &reply.Deletion
		return &report, nil
	}
	t.Deletion = &reply.Deletion
	if e.DryRun {
		return nil, nil
	}
	e.logChange(t, "Sent a delete", "response", reply.Response, "outcome", reply.Outcome)
	if reply.Confirmed {
		return new(t.Gone(v1alpha1.OutcomeNotFound)), nil
	}
	return nil, kube.ErrStale
}

// Terminating reports an object that is on its way out, with what holds it.
func (e *Env) Terminating(ctx context.Context, t *Task) Report {
	t.Awaited = t.Awaited || !e.DryRun
	t.diagnosis = e.Diagnoser.Examine(ctx, *t.Resource, t.Object, t.diagnosis)
	return t.Held(t.diagnosis)
}

// Preview reports a dry run on an object whose end would be waited for, with what holds it now.
func (e *Env) Preview(ctx context.Context, t *Task, noun string, taking []string) Report {
	report := t.Planned(noun, taking)
	if t.Object.Terminating() {
		report.Blockers = e.Terminating(ctx, t).Blockers
	}
	return report
}

// Held reports a terminating object with a diagnosis.
func (t *Task) Held(d *diagnose.Diagnosis) Report {
	r := t.Report(v1alpha1.OutcomeTerminating, d.Reason, "still terminating")
	r.Blockers = slices.Concat(d.Blockers, diagnose.Finalizers(*t.Resource, t.Object))
	r.Polls = d.Partial
	if len(r.Blockers) > 0 {
		r.Message += "; " + diagnose.Describe(r.Blockers)
	}
	return r
}

// Blocked reports an object on which a step failed.
func (e *Env) Blocked(ctx context.Context, t *Task, err error) Report {
	c := e.Diagnoser.Trace(ctx, *t.Resource, t.Object, kube.FailureOf(err))
	r := t.Report(v1alpha1.OutcomeBlocked, c.Reason, "%s", c.Message)
	r.Blockers = c.Blockers
	return r
}

func (e *Env) noteUnsure(t *Task, err error) bool {
	c, ok := errors.AsType[*kube.Failure](err)
	unsure := ok && c.Unsure && !e.DryRun
	t.Unsure = t.Unsure || unsure
	if unsure {
		e.logChange(t, "Lost the reply to a write", "cause", c.Message)
	}
	return unsure
}

func (e *Env) logChange(t *Task, message string, keysAndValues ...any) {
	e.Log.Info(message, append([]any{
		"account", e.Client.Account().User(), "object", t.Ref().String(), "uid", t.Object.UID,
	}, keysAndValues...)...)
}
