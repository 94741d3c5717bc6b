// Package resource is what a ResourceRemoval does to one object: delete it, and wait until it is gone.
package resource

import (
	"context"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
)

type deleter struct {
	how    v1alpha1.DeleteOptions
	detail kube.Detail
}

// New returns the action of a ResourceRemoval.
func New(removal *v1alpha1.ResourceRemoval, r kube.Resource) (action.Action, error) {
	var d deleter
	if removal.Spec.Delete != nil {
		d.how = *removal.Spec.Delete
	}
	if r.Is(kube.Namespaces) { // Its spec has finalizers too.
		d.detail = kube.Detail{Full: true, Body: true}
	}
	return d, nil
}

func (d deleter) Traits() action.Traits {
	return action.Traits{Detail: d.detail, Deletes: true, AwaitsEnd: true}
}

func (d deleter) Assess(t *action.Task) action.Assessment {
	if !action.NeedsDelete(t, d.how) {
		return action.Assessment{Work: true, Awaiting: true}
	}
	return action.Assessment{Work: true, Marks: []string{action.NameMark}}
}

func (d deleter) Step(ctx context.Context, env *action.Env, t *action.Task) (action.Report, error) {
	if action.NeedsDelete(t, d.how) {
		if report, err := env.Delete(ctx, t, d.how); err != nil {
			return action.Report{}, err
		} else if report != nil {
			return *report, nil
		}
	}
	if env.DryRun {
		return env.Preview(ctx, t, "", nil), nil
	}
	return env.Terminating(ctx, t), nil
}
