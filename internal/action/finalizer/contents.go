package finalizer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/kube"
)

const (
	// contentsSlice is how long one step starts work on contents before it lets the status be written.
	contentsSlice = 5 * time.Second
	// contentRereads bounds the attempts on one object in one step.
	contentRereads = 4
	// probeAfter is how long Kubernetes gets to delete an object before Excise asks what may keep it from that.
	probeAfter = 3 * time.Second
)

type contentsReport struct {
	results []v1alpha1.Result
	// refusals are the causes that may also keep Kubernetes from emptying the container.
	refusals []v1alpha1.Result
	gone     map[types.UID]bool
	due      time.Time
}

// stripContents works on what a terminating container holds. It takes finalizers only off objects that Kubernetes
// has deleted, and while a namespace has Pods only off those, which keeps Kubernetes' own order.
func (s *stripper) stripContents(ctx context.Context, env *action.Env, container *action.Task, inventory diagnose.Inventory) contentsReport {
	// The label guard is enough for contents: target.where judged only the container.
	inner := *s
	inner.spec.Target.Where = ""
	podsFirst := container.Resource.Is(kube.Namespaces) && (inventory.HasPods() || inventory.PodsUnknown()) && !env.DryRun

	work := slices.DeleteFunc(slices.Clone(inventory.Objects), func(c diagnose.Content) bool {
		taking, _ := Match(s.sought, c.Object.Finalizers)
		return len(taking) == 0 && c.Unconvertible == nil
	})
	// In a fixed order, objects behind a webhook that hangs could use up every slice.
	rand.Shuffle(len(work), func(i, j int) { work[i], work[j] = work[j], work[i] })

	var (
		mu     sync.Mutex
		group  errgroup.Group
		inside = contentsReport{gone: map[types.UID]bool{}}
		until  = env.Now().Add(contentsSlice)
	)
	group.SetLimit(env.Concurrency)
	for _, content := range work {
		group.Go(func() error {
			t := &action.Task{Resource: content.Resource, Object: content.Object}
			var report action.Report
			switch {
			case podsFirst && !content.Resource.Is(kube.Pods):
				report = t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "the namespace's Pods go first")
			case ctx.Err() != nil || (env.Now().After(until) && !env.DryRun):
				report = t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "waiting for its turn")
			default:
				report = inner.workOnContent(ctx, env, t, content.Unconvertible)
			}
			mu.Lock()
			defer mu.Unlock()
			inside.add(report)
			return nil
		})
	}
	_ = group.Wait() // Failures are results.
	slices.SortFunc(inside.refusals, func(a, b v1alpha1.Result) int { return cmp.Compare(a.Message, b.Message) })
	if o := container.Object; o.Terminating() && env.Now().Sub(o.Deleted) >= probeAfter {
		inside.refusals = append(inside.refusals, probe(ctx, env, inventory, podsFirst)...)
	}
	return inside
}

func (c *contentsReport) add(report action.Report) {
	switch report.Outcome {
	case v1alpha1.OutcomeDeleted, v1alpha1.OutcomeNotFound, v1alpha1.OutcomeReplaced:
		c.gone[report.Target.UID] = true
	case v1alpha1.OutcomeBlocked:
		c.refusals = append(c.refusals, report.Result)
	default:
	}
	if report.Due.After(c.due) {
		c.due = report.Due
	}
	c.results = append(c.results, report.Result)
}

func (s *stripper) workOnContent(ctx context.Context, env *action.Env, t *action.Task, unconvertible *kube.Failure) action.Report {
	detail := detailFor(*t.Resource)
	for attempt := range contentRereads {
		var err error
		if attempt > 0 || detail.Full {
			var o *kube.Object
			switch o, err = env.Client.Get(ctx, *t.Resource, t.Object.Key(), detail); {
			case errors.Is(err, kube.ErrNotFound):
				return t.Gone(v1alpha1.OutcomeNotFound)
			case err == nil && o.UID != t.Object.UID:
				return t.Gone(v1alpha1.OutcomeReplaced)
			case err == nil:
				t.Object = o
				t.Confirm(o.Finalizers)
			}
		}
		var report action.Report
		if err == nil {
			report, err = s.stepContent(ctx, env, t, unconvertible)
		}
		switch {
		case err == nil:
			return report
		case ctx.Err() != nil:
			return t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "waiting for its turn")
		case errors.Is(err, kube.ErrStale) || errors.Is(err, kube.ErrNotFound):
		case attempt > 0 || !kube.FailureOf(err).Unsure:
			return env.Blocked(ctx, t, err)
		}
	}
	return t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonContested, "it keeps changing under the write")
}

func (s *stripper) stepContent(ctx context.Context, env *action.Env, t *action.Task, unconvertible *kube.Failure) (action.Report, error) {
	why, err := env.Guards.Protects(ctx, *t.Resource, t.Object, false)
	if err != nil {
		return action.Report{}, err
	}
	if why != "" {
		return t.Report(v1alpha1.OutcomeProtected, "", "%s", why), nil
	}
	if unconvertible != nil && !t.Object.Terminating() {
		t.Warnings = []string{"Kubernetes cannot delete it, as the conversion webhook of " + t.Resource.GroupResource().String() +
			" does not answer, so Excise does that through version " + t.Resource.Version}
		if report, err := env.Delete(ctx, t, v1alpha1.DeleteOptions{}); err != nil {
			return action.Report{}, err
		} else if report != nil {
			return *report, nil
		}
	}
	taking, spared := Match(s.sought, t.Object.Finalizers)
	switch due := s.dueAt(t.Object); {
	case len(taking) == 0 && len(t.Removed) > 0:
		return t.Done(noun), nil
	case len(taking) == 0 && t.Object.Terminating():
		return t.Report(v1alpha1.OutcomeTerminating, v1alpha1.ReasonStillTerminating, "none of its finalizers matches"), nil
	case env.DryRun:
	case !t.Object.Terminating():
		return t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "Kubernetes has not deleted it yet"), nil
	case due.After(env.Now()):
		report := t.Report(v1alpha1.OutcomeWaiting, v1alpha1.ReasonProgressing, "due at %s", due.UTC().Format(time.RFC3339))
		report.Due = due
		return report, nil
	}
	if err := s.strip(ctx, env, t, taking); err != nil {
		return action.Report{}, err
	}
	return s.stripped(env, t, taking).Note(keptRemark(spared)), nil
}

// probe learns what keeps Kubernetes from deleting the live contents, by a dry-run DELETE on one object of each
// kind. The namespace's own conditions say it too, but they can quote a Secret.
func probe(ctx context.Context, env *action.Env, inventory diagnose.Inventory, podsFirst bool) []v1alpha1.Result {
	var refusals []v1alpha1.Result
	probed := map[*kube.Resource]bool{}
	for _, c := range inventory.Objects {
		if probed[c.Resource] || c.Object.Terminating() || c.Unconvertible != nil || (podsFirst && !c.Resource.Is(kube.Pods)) {
			continue
		}
		if why, err := env.Guards.Protects(ctx, *c.Resource, c.Object, true); why != "" || err != nil {
			continue
		}
		probed[c.Resource] = true
		_, err := env.Client.Delete(ctx, *c.Resource, c.Object, v1alpha1.DeleteOptions{}, true)
		if kube.Failed(err, v1alpha1.ReasonWebhookUnavailable) || kube.Failed(err, v1alpha1.ReasonAdmissionDenied) {
			refusals = append(refusals, env.Blocked(ctx, &action.Task{Resource: c.Resource, Object: c.Object}, err).Result)
		}
	}
	return refusals
}
