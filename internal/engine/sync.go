package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// maxAttempts bounds how often an object is judged in one turn: once for each step, and again when it has changed.
const maxAttempts = 10

// landsWithin is how long the write of a process that has ended is still expected, once an object was read without it.
const landsWithin = 5 * time.Second

// surveyPause bounds the pause after a slow survey.
const surveyPause = 16 * time.Second

// task is one turn of one object. The worker has a copy of the subject, and never looks at the object.
type task struct {
	object *object
	worker *worker
	action.Subject
	approved []string
	hold     string
	since    time.Time
	rest     *rest
	// lookUp asks only for the object to be read. Without mayWrite, a write that is due waits for another turn.
	lookUp, mayWrite, paced, watched, orphaned bool

	// finding is nil if the turn came to none.
	finding *finding
	started time.Time
	// wrote is true if a write landed or may have.
	wrote bool
	// contents are what a container was seen to hold, if it was surveyed.
	contents []*observation
	surveyed bool
}

// do carries out either one object's turn, or the reading of many.
func (w *worker) do(ctx context.Context, tasks []*task, flaps *flapDetector) []*task {
	for _, t := range tasks {
		if !t.SureAt.IsZero() && w.Clock.Now().After(t.SureAt) {
			t.Unsure = false
		}
	}
	if tasks[0].lookUp {
		w.lookUp(ctx, tasks)
	} else {
		w.syncObject(ctx, tasks[0], flaps)
	}
	return tasks
}

// syncObject takes one object as far as it will go now.
func (w *worker) syncObject(ctx context.Context, t *task, flaps *flapDetector) {
	var (
		inside action.Contents
		f      finding
		err    error
		began  = w.Clock.Now()
	)
	for range maxAttempts {
		var again bool
		switch f, again, err = w.attempt(ctx, t, &inside, flaps); {
		case errors.Is(err, kube.ErrStale) || errors.Is(err, kube.ErrNotFound):
			t.Stale = true
		case err != nil && ctx.Err() != nil:
			t.Stale = true
			return
		case err != nil:
			t.Stale, f.report = true, w.executor.Blocked(ctx, &t.Subject, err)
			t.finding = &f
			return
		case !again:
			if f.report != nil && f.report.Polls && !t.started.IsZero() { // A survey must not be repeated as soon as it is over.
				f.report.RetryAfter = min(3*w.Clock.Since(began), surveyPause)
			}
			t.finding = &f
			return
		}
	}
	f.report = t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonContested,
		"it changes between each read and write; its writers are %s", words.List(kube.Managers(t.Object.Writers)))
	t.finding = &f
}

// attempt reads the object if need be, judges it, and has the executor take the next step.
func (w *worker) attempt(ctx context.Context, t *task, inside *action.Contents, flaps *flapDetector) (f finding, again bool, err error) {
	s, fresh := &t.Subject, t.Stale
	if s.Stale {
		if f.report, err = w.read(ctx, s); f.report != nil || err != nil {
			f.writes = err != nil && t.mayWrite
			return f, false, err
		}
	}
	s.Confirm(func() []string { return w.planner.Present(*s.Resource, s.Object) })
	change := w.planFor(ctx, s)
	if !change.HasWork() {
		if err := w.owners.Trouble(); err != nil && s.Owners != nil && len(s.Owners.Doubts) > 0 {
			return f, false, err
		}
		return finding{report: w.nothingToDo(s, change)}, false, nil
	}
	if unapproved := action.Without(change.Effects(), t.approved); t.approved != nil && len(unapproved) > 0 {
		f.report = w.spare(s, &change, v1alpha1.OutcomeSkipped, "it has changed, and "+words.List(unapproved)+" was not in the approved plan")
	} else if t.orphaned {
		f.report = w.spare(s, &change, v1alpha1.OutcomeSkipped, "its container is no longer worked on")
	} else if f, err = w.assess(ctx, s, &change, t.hold); err != nil {
		return f, false, err
	}
	early := f.due.After(w.Clock.Now())
	if s.SureAt.Equal(Never) && len(change.Steps) > 0 && (!w.planner.Traits().Deletes || !s.Object.Terminating() || s.Inside) {
		s.SureAt = w.Clock.Now().Add(landsWithin)
	}
	if f.report != nil || early || (f.writes && !t.mayWrite) {
		return f, false, nil
	}

	if rest := t.rest; rest != nil && len(change.Steps) == 0 && rest.version == s.Object.ResourceVersion && w.Clock.Now().Before(rest.until) {
		return rest.finding, false, nil
	}

	var marks []mark
	if t.watched && !s.Begun() && !w.spec.DryRun {
		if marks = marksOf(s, change); flaps.knows(marks) && !fresh {
			return f, false, kube.ErrStale // A watch can still show what was taken a moment ago.
		}
		if until, flapping := flaps.seen(marks, s.Object, w.Clock.Now()); !until.IsZero() {
			return finding{report: w.contested(ctx, s, change, flapping, until), due: until, writes: true}, false, nil
		}
	}
	t.started = w.Clock.Now()
	confirms := w.selection.Relates() && len(change.Steps) > 0 && !s.Inside && !s.Changed()
	if confirms {
		if why, err := w.selection.Confirm(ctx, w.owners, *s.Resource, s.Object); err != nil {
			return f, false, err
		} else if why != "" {
			if report := w.spare(s, &change, v1alpha1.OutcomeSkipped, why); report != nil {
				return finding{report: report}, false, nil
			}
		}
	}
	before := s.Object
	f.report, err = w.executor.Apply(ctx, s, change, inside)
	if confirms && err != nil && !s.Unsure {
		w.selection.Release(*s.Resource, before)
	}
	if len(change.Steps) > 0 {
		t.wrote = t.wrote || s.Unsure || (s.Changed() && (s.Object != before || change.Steps[0].Verb == action.Delete) && err == nil)
		if s.Changed() || s.Unsure || kube.Failed(err, v1alpha1.ReasonContested) {
			flaps.taken(marks, w.Clock.Now())
		}
	}
	if err == nil && f.report != nil && change.Contents && (f.report.Outcome == v1alpha1.OutcomeTerminating || f.report.Outcome == v1alpha1.OutcomePlanned) {
		look, err := inside.Get(ctx, w.executor, s)
		if err == nil {
			t.contents, err = w.lookInside(ctx, s, look)
		}
		t.surveyed, t.rest = err == nil, nil
		unseen := slices.ContainsFunc(look.Gaps, func(gap inventory.Gap) bool { return gap.Aggregated == "" })
		if now := w.Clock.Now(); t.surveyed && len(t.contents) == 0 && !unseen && s.Resource.Is(kube.Namespaces) {
			t.rest = &rest{f, s.Object.ResourceVersion, now.Add(min(3*now.Sub(t.since), longestRest))}
		}
		return f, false, err
	}
	return f, f.report == nil, err
}

// read brings the object up to date, or reports that it is gone.
func (w *worker) read(ctx context.Context, s *action.Subject) (*action.Report, error) {
	var o *kube.Object
	err := w.resolve(ctx, s)
	if err == nil && s.Object.Name == "" {
		var found map[types.UID]*kube.Object
		if found, err = w.list(ctx, s, []types.UID{s.Object.UID}); err == nil && found[s.Object.UID] == nil {
			err = kube.ErrNotFound
		}
		o = found[s.Object.UID]
	} else if err == nil {
		o, err = w.client.Get(ctx, *s.Resource, s.Object.Key(), w.executor.Detail(*s.Resource, s.Inside))
	}
	return w.afterRead(ctx, s, o, err)
}

func (w *worker) afterRead(ctx context.Context, s *action.Subject, o *kube.Object, err error) (*action.Report, error) {
	if s.Replacing || errors.Is(err, kube.ErrNotFound) || (err == nil && o.UID != s.Object.UID) {
		if report, err := w.executor.FinishReplacing(ctx, s); report != nil || err != nil {
			return report, err
		}
	}
	switch {
	case errors.Is(err, kube.ErrNotFound):
		return s.Gone(v1alpha1.OutcomeNotFound), nil
	case kube.Failed(err, v1alpha1.ReasonUnknownKind) && w.unserved(ctx, *s.Resource):
		s.Warnings = append(slices.Clip(s.Warnings), "its kind has gone since it was last seen; if the CRD was forced, it returns with the CRD")
		return s.Gone(v1alpha1.OutcomeNotFound), nil
	case err != nil:
		return nil, err
	case o.UID != s.Object.UID:
		return s.Gone(v1alpha1.OutcomeReplaced), nil
	}
	s.Object, s.Stale = o, false
	return nil, nil
}

// unserved reports whether the server was seen to offer a kind in no version at all.
func (w *worker) unserved(ctx context.Context, r kube.Resource) bool {
	catalog, err := w.executor.Reader.Catalog(ctx)
	return err == nil && catalog.Lacks(r.Group, r.Kind)
}

// resolve finds the kind of an object that was restored, among those that the target names: a stored plan is not
// taken at its word. It also gives a named target its name.
func (w *worker) resolve(ctx context.Context, s *action.Subject) error {
	stored := *s.Resource
	if stored.Resource != "" {
		return nil
	}
	if s.Inside {
		r, err := w.client.Resolve(ctx, stored.GroupVersion().String(), stored.Kind)
		if err == nil {
			s.Resource = &r
		}
		return err
	}
	kinds, err := w.targetKinds(ctx)
	i := slices.IndexFunc(kinds.Resources, func(r *kube.Resource) bool {
		return r.Group == stored.Group && (r.Kind == stored.Kind || s.Object.Name == "")
	})
	if i < 0 || kube.Failed(err, v1alpha1.ReasonInvalidSpec) { // Another kind that has gone does not hold this one up.
		return cmp.Or[error](err,
			kube.Failf(v1alpha1.ReasonUnknownKind, "the target no longer covers its kind; check that it is served, and that the account may list it"))
	}
	s.Resource = kinds.Resources[i]
	if s.Object.Name == "" && w.Removal.GetTarget().Name != "" && w.selection.IsNamed(*s.Resource) {
		s.Object = &kube.Object{Namespace: s.Object.Namespace, Name: w.Removal.GetTarget().Name, UID: s.Object.UID}
	}
	return nil
}

// lookUp reads objects of one kind and namespace with a list. Where that fails, each is read in its turn.
func (w *worker) lookUp(ctx context.Context, tasks []*task) {
	uids := make([]types.UID, len(tasks))
	for i, t := range tasks {
		uids[i] = t.Object.UID
	}
	first := tasks[0].Subject
	var due []*action.Subject
	var found map[types.UID]*kube.Object
	err := w.resolve(ctx, &first)
	if err == nil {
		found, err = w.list(ctx, &first, uids)
	}
	for _, t := range tasks {
		o, failure := found[t.Object.UID], err
		if err == nil && o == nil {
			failure = kube.ErrNotFound
		}
		if err == nil {
			t.Resource = first.Resource
		} else if t.Object.Name != "" || ctx.Err() != nil {
			continue
		}
		report, failure := w.afterRead(ctx, &t.Subject, o, failure)
		if failure != nil {
			report = w.executor.Blocked(ctx, &t.Subject, failure)
		}
		if report != nil {
			t.finding = &finding{report: report}
		} else if t.mayWrite && w.keeper != nil {
			due = append(due, &t.Subject)
		}
	}
	w.executor.Expect(due)
}

// list finds objects by uid. It lists without the selector, to tell an object that is gone from one that has lost a label.
func (w *worker) list(ctx context.Context, like *action.Subject, uids []types.UID) (map[types.UID]*kube.Object, error) {
	found := make(map[types.UID]*kube.Object, len(uids))
	for _, uid := range uids {
		found[uid] = nil
	}
	query := kube.Query{Resource: *like.Resource, Namespace: like.Object.Namespace, Detail: w.executor.Detail(*like.Resource, like.Inside)}
	_, err := w.client.List(ctx, query, func(o *kube.Object) bool {
		if _, wanted := found[o.UID]; wanted {
			found[o.UID] = o
		}
		return true
	})
	return found, err
}
