package usage

import (
	"context"
	"fmt"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// CheckKeysUnused applies ifInUse to keys that are to leave a Secret, and warns of the consumers that it lets pass.
func (ch *Checker) CheckKeysUnused(ctx context.Context, o *kube.Object, keys []string, policy v1alpha1.InUsePolicy) ([]string, error) {
	uses, missed := ch.usesOf(ctx, kube.Secrets, o)
	if ch.reader.Client.Account().ConfinedTo != "" {
		// It can never list these, and a warning on every removal would bury the others.
		missed = slices.DeleteFunc(slices.Clone(missed), func(m unlisted) bool { return m.tier == tierAdmin })
	}
	warnings, err := excuse(missed, tierWorkload)
	if err != nil && policy != v1alpha1.InUseRemove {
		return nil, err
	} else if err != nil {
		warnings = []string{fmt.Sprintf("not all of its consumers are known: %v", missed[0].err)}
	}
	var needing []use
	for _, u := range uses {
		switch {
		case u.key == "":
			warnings = append(warnings, u.by.String()+" takes the whole Secret ("+u.how+") and will no longer get "+words.List(keys))
		case !slices.Contains(keys, u.key):
		case u.optional:
			warnings = append(warnings, u.by.String()+" has an optional reference to "+u.key+" ("+u.how+") and will start without it")
		default:
			needing = append(needing, u)
			warnings = append(warnings, u.by.String()+" needs "+u.key+" ("+u.how+") and will fail without it")
		}
	}
	if len(needing) > 0 && policy != v1alpha1.InUseRemove {
		return nil, inUse(fmt.Sprintf("key %q is needed by", needing[0].key), needing)
	}
	return warnings, nil
}

// CheckEmptiedUnused applies ifInUse to a Secret that deleteIfEmpty is to delete. An optional reference does not
// keep it.
func (ch *Checker) CheckEmptiedUnused(ctx context.Context, o *kube.Object, policy v1alpha1.InUsePolicy) ([]string, error) {
	if policy == v1alpha1.InUseRemove {
		return nil, nil
	}
	uses, missed := ch.usesOf(ctx, kube.Secrets, o)
	if uses = slices.DeleteFunc(uses, func(u use) bool { return u.optional }); len(uses) > 0 {
		return nil, inUse("it is not deleted, as it is needed by", uses)
	}
	return excuse(missed, tierWorkload)
}

// CheckUnreferenced applies ifInUse to an object that is to be deleted. Unset, it only warns, and only of what the
// account may see. For a kind that nothing refers to by name it sends no request.
func (ch *Checker) CheckUnreferenced(ctx context.Context, r kube.Resource, o *kube.Object, policy v1alpha1.InUsePolicy) ([]string, error) {
	if policy == v1alpha1.InUseRemove {
		return nil, nil
	}
	uses, missed := ch.usesOf(ctx, r, o)
	switch {
	case len(uses) > 0 && policy == "":
		var names []string
		for _, b := range blockersOf(uses) {
			names = append(names, v1alpha1.ObjectReference{Kind: b.Kind, Namespace: b.Namespace, Name: b.Name}.String())
		}
		return []string{"it is still referred to by " + words.List(names) + "; ifInUse: Refuse or Skip spares such objects"}, nil
	case len(uses) > 0:
		return nil, inUse("it is referred to by", uses)
	case policy == "":
		return nil, nil
	default:
		return excuse(missed, tierEdit)
	}
}

// excuse turns the kinds that the account may not list into a warning, if all are above the required tier.
func excuse(missed []unlisted, required tier) ([]string, error) {
	var kinds []string
	for _, m := range missed {
		switch {
		case !inventory.IsForbidden(m.err):
			return nil, m.err
		case m.tier <= required:
			return nil, kube.Failf(v1alpha1.ReasonForbidden, "cannot check who uses it, which ifInUse: Remove would not need: %v", m.err)
		}
		kinds = append(kinds, m.resource.GroupResource().String())
	}
	if len(kinds) == 0 {
		return nil, nil
	}
	return []string{"references from " + words.List(kinds) + " were not checked, as the account may not list them"}, nil
}

func inUse(claim string, uses []use) error {
	return kube.Failf(v1alpha1.ReasonInUse, "%s %s; %s, or set ifInUse: Remove", claim, uses[0].by, uses[0].remedy()).With(blockersOf(uses)...)
}

// remedy says how to end a use. The server lets nobody edit a reference out of some kinds.
func (u use) remedy() string {
	switch kind := u.by.Kind; {
	case u.outdated:
		return "its template has no such reference, so replace the Pods that it started earlier"
	case kind == kube.Pods.Kind || kind == kube.Jobs.Kind:
		return "the reference cannot be edited out, so let that " + kind + " finish or delete it"
	case kind == kube.Volumes.Kind || kind == kube.StorageClasses.Kind || kind == kube.Claims.Kind || u.names != nil:
		return "the reference cannot be edited out, so delete or replace that " + kind
	default:
		return "remove that reference"
	}
}

// blockersOf names each user once.
func blockersOf(uses []use) []v1alpha1.Blocker {
	var found []v1alpha1.Blocker
	named := map[v1alpha1.ObjectReference]bool{}
	for _, u := range uses {
		what := "the " + u.kind
		if u.key != "" {
			what = "key " + u.key
		}
		if !named[u.by] {
			found = append(found, v1alpha1.Blocker{Kind: u.by.Kind, Namespace: u.by.Namespace, Name: u.by.Name,
				Message: "refers to " + what + " (" + u.how + "); " + u.remedy()})
		}
		named[u.by] = true
	}
	return found
}
