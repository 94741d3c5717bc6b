// Package secretkey is what a SecretKeyRemoval does to one Secret. It works on the Secret's shape and sees no value.
package secretkey

import (
	"context"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

const noun = "key"

var detail = kube.Detail{Full: true}

type remover struct {
	spec   v1alpha1.SecretKeyRemovalSpec
	sought pattern.Set
}

// New returns the action of a SecretKeyRemoval.
func New(removal *v1alpha1.SecretKeyRemoval, _ kube.Resource) (action.Action, error) {
	return &remover{spec: removal.Spec, sought: removal.Spec.Keys}, nil
}

func (r *remover) Traits() action.Traits {
	return action.Traits{Detail: detail, Noun: noun, Sought: r.spec.Keys}
}

func (r *remover) Assess(t *action.Task) action.Assessment {
	shape := t.Object.Secret
	m := r.match(shape)
	a := action.Assessment{Taking: names(m.taking, anywhere), Present: present(t.Object), Kept: m.kept(shape)}
	a.Marks = a.Taking
	a.Work = len(a.Taking) > 0 || r.emptied(t)
	if shape.Unreadable {
		a.Warnings = []string{unreadable}
	}
	return a
}

func present(o *kube.Object) []string { return names(o.Secret.Keys, anywhere) }

// emptied reports whether this removal took the Secret's last key, and is to delete it for that.
func (r *remover) emptied(t *action.Task) bool {
	return r.spec.DeleteIfEmpty && t.Emptied && len(t.Object.Secret.DataKeys()) == 0
}

func (r *remover) Step(ctx context.Context, env *action.Env, t *action.Task) (action.Report, error) {
	shape := t.Object.Secret
	m := r.match(shape)
	taking := names(m.taking, anywhere)
	fromData := names(m.taking, inData)
	takesLast := len(fromData) > 0 && len(fromData) == len(shape.DataKeys())
	if len(taking) > 0 {
		err := r.remove(ctx, env, t, m)
		t.Emptied = takesLast && !env.DryRun && (err == nil || kube.FailureOf(err).Unsure)
		if err != nil {
			return action.Report{}, err
		}
	}
	if r.emptied(t) || (env.DryRun && takesLast && r.spec.DeleteIfEmpty) {
		return r.deleteEmpty(ctx, env, t, taking)
	}
	if env.DryRun {
		return t.Planned(noun, taking).Note(m.kept(shape)), nil
	}
	return t.Done(noun).Note(m.kept(shape)), nil
}

// remove takes the keys out of data and out of the last-applied annotation, in one patch.
func (r *remover) remove(ctx context.Context, env *action.Env, t *action.Task, m matches) error {
	o := t.Object
	fromData := names(m.taking, inData)
	var warnings []string
	if len(fromData) > 0 {
		if o.Secret.Immutable {
			return kube.Failf(v1alpha1.ReasonImmutable,
				"it is immutable, so %s cannot be removed; create a copy without it, point the consumers at the copy, and delete this one",
				words.Named(noun, fromData))
		}
		if len(m.required) > 0 {
			return kube.Failf(v1alpha1.ReasonRequiredByType,
				"type %s requires %s, and a type cannot change; take it out of spec.keys, replace the Secret with an Opaque one, or delete it",
				o.Secret.Type, words.Named(noun, m.required))
		}
		var err error
		if warnings, err = env.Diagnoser.CheckKeysUnused(ctx, o, fromData, r.spec.IfInUse); err != nil {
			return err
		}
	}
	patch := kube.GuardVersion(o).RemoveKeys(fromData)
	if keys := names(m.taking, applied); len(keys) > 0 {
		var err error
		if patch, err = env.Client.CutFromLastApplied(ctx, o, patch, keys); err != nil {
			return err
		}
	}
	return env.Apply(ctx, t, action.Edit{
		Noun: noun, Taking: names(m.taking, anywhere), Present: present,
		Warnings: slices.Concat(copies(o, m.taking), returns(o, m.taking), warnings),
		Send: func() (*kube.Object, error) {
			return env.Client.Patch(ctx, kube.Secrets, o, patch, detail, env.DryRun)
		},
	})
}

// deleteEmpty deletes the Secret at the version that was seen to be empty, so one that has gained a key stays.
func (r *remover) deleteEmpty(ctx context.Context, env *action.Env, t *action.Task, taking []string) (action.Report, error) {
	if action.NeedsDelete(t, v1alpha1.DeleteOptions{}) {
		if _, err := env.Diagnoser.CheckEmptiedUnused(ctx, t.Object, r.spec.IfInUse); err != nil {
			return action.Report{}, err
		}
		if report, err := env.Delete(ctx, t, v1alpha1.DeleteOptions{}); err != nil {
			return action.Report{}, err
		} else if report != nil {
			return *report, nil
		}
	}
	if env.DryRun {
		return t.Planned(noun, taking), nil
	}
	return env.Terminating(ctx, t), nil
}
