package diagnose

import (
	"context"
	"fmt"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// CheckKeysUnused applies ifInUse to keys that are to leave a Secret, and warns of the consumers that it lets pass.
func (d *Diagnoser) CheckKeysUnused(ctx context.Context, o *kube.Object, keys []string, policy v1alpha1.InUsePolicy) ([]string, error) {
	uses, err := d.usesOf(ctx, o)
	if err != nil && policy != v1alpha1.InUseRemove {
		return nil, err
	} else if err != nil {
		return []string{fmt.Sprintf("its consumers are unknown: %v", err)}, nil
	}
	var (
		warnings []string
		needing  []use
	)
	for _, u := range uses {
		switch {
		case u.key == "":
			warnings = append(warnings, u.by.String()+" takes the whole Secret ("+u.how+") and will no longer get "+words.List(keys))
		case !slices.Contains(keys, u.key):
		case u.optional:
			warnings = append(warnings, u.by.String()+" has an optional reference to "+u.key+" ("+u.how+") and will start without it")
		default:
			needing = append(needing, u)
			warnings = append(warnings, u.by.String()+" needs "+u.key+" ("+u.how+"), so its containers will not start again")
		}
	}
	if len(needing) > 0 && policy != v1alpha1.InUseRemove {
		return nil, kube.Failf(v1alpha1.ReasonInUse, "key %q is needed by %s; remove that reference, or set ifInUse: Remove",
			needing[0].key, needing[0].by).With(blockers(needing)...)
	}
	return warnings, nil
}

// CheckUnreferenced applies ifInUse to an object that is to be deleted.
func (d *Diagnoser) CheckUnreferenced(ctx context.Context, _ kube.Resource, o *kube.Object, policy v1alpha1.InUsePolicy) ([]string, error) {
	if policy == v1alpha1.InUseRemove {
		return nil, nil
	}
	uses, err := d.usesOf(ctx, o)
	if err != nil {
		return nil, err
	}
	needing := slices.DeleteFunc(slices.Clone(uses), func(u use) bool { return u.optional })
	if len(needing) == 0 {
		return nil, nil
	}
	return nil, kube.Failf(v1alpha1.ReasonInUse, "it is not deleted, as %s cannot start without it; remove that reference, or set ifInUse: Remove",
		needing[0].by).With(blockers(needing)...)
}

func blockers(uses []use) []v1alpha1.Blocker {
	found := make([]v1alpha1.Blocker, len(uses))
	for i, u := range uses {
		what := "the Secret"
		if u.key != "" {
			what = "key " + u.key
		}
		found[i] = v1alpha1.Blocker{Kind: u.by.Kind, Namespace: u.by.Namespace, Name: u.by.Name, Message: "needs " + what + " (" + u.how + ")"}
	}
	return found
}

// CheckStorageUnused applies ifInUse to the finalizers that protect a volume.
func (d *Diagnoser) CheckStorageUnused(ctx context.Context, r kube.Resource, o *kube.Object, taking []string, policy v1alpha1.InUsePolicy) ([]string, error) {
	if !slices.Contains(taking, ClaimProtection) && !slices.Contains(taking, VolumeProtection) {
		return nil, nil
	}
	refuse := policy != v1alpha1.InUseRemove
	users, err := d.VolumeUsers(ctx, r, o)
	switch {
	case err != nil && refuse:
		return nil, err
	case err != nil:
		return []string{fmt.Sprintf("could not check whether the volume is in use: %v", err)}, nil
	case len(users) == 0:
		return nil, nil
	}
	user := v1alpha1.ObjectReference{Kind: users[0].Kind, Namespace: users[0].Namespace, Name: users[0].Name}
	if refuse {
		return nil, kube.Failf(v1alpha1.ReasonInUse, "it is in use by %s; remove that first, or set ifInUse: Remove", user).With(users...)
	}
	return []string{"its protection went while it was in use by " + user.String()}, nil
}
