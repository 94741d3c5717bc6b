package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/usage"
	"excise.dev/excise/internal/words"
)

// putBack gives a live object the fields that were taken off it, where they are absent.
func (a *attempt) putBack(ctx context.Context, live *unstructured.Unstructured) error {
	fields, obstacles := a.acceptable(ctx, live)
	next := live.DeepCopy()
	added, differing := putBack(next, fields)
	if len(differing) > 0 {
		obstacles = append(obstacles, words.List(names(differing))+" has another value now, and is not written over")
	}
	if len(added) == 0 && len(obstacles) > 0 {
		return a.end(InTheWay, "%s", words.List(obstacles))
	} else if len(added) == 0 {
		return a.end(AlreadyPresent, "nothing is missing")
	}
	if err := a.allowed(PutBack, names(added)); err != nil {
		return err
	}
	unmark(next)
	reply, err := parseReply(a.send(ctx, live, next, added))
	if err != nil {
		return err
	}
	if lacking, _ := putBack(reply, added); len(lacking) > 0 {
		return fmt.Errorf("the server took the write, but its reply lacks %s; a mutating webhook may have taken it off", words.List(names(lacking)))
	}
	a.written(next)
	if a.UID = reply.GetUID(); len(obstacles) > 0 {
		if a.Message = words.List(obstacles); !a.dryRun {
			a.Outcome = InTheWay
		}
	}
	return nil
}

// acceptable leaves out the missing fields that the object cannot take, and says why.
func (a *attempt) acceptable(ctx context.Context, live *unstructured.Unstructured) (fields []field, obstacles []string) {
	for _, f := range a.entry.Fields {
		switch {
		case f.Applied || slices.ContainsFunc(fieldsIn(live, f.In, false), f.samePlace):
		case (f.In == finalizers || f.In == specFinalizers) && live.GetDeletionTimestamp() != nil:
			obstacles = append(obstacles, "it is terminating, and so cannot take "+f.name())
			continue
		case f.In == owners:
			ref := ownersIn([]field{f})
			if len(ref) == 0 {
				continue
			}
			uid, err := a.ownerUID(ctx, ref[0])
			if err != nil || uid == "" {
				obstacles = append(obstacles, f.name()+" was not seen to exist, and with that reference the garbage collector would delete the object")
				continue
			}
			ref[0].UID = uid
			holder := &unstructured.Unstructured{}
			holder.SetOwnerReferences(ref)
			f.Value = fieldsIn(holder, owners, false)[0].Value
		}
		fields = append(fields, f)
	}
	return fields, obstacles
}

func (a *attempt) send(ctx context.Context, live, next *unstructured.Unstructured, added []field) ([]byte, error) {
	switch {
	case a.Replaced && isImmutable(live):
		if err := usage.New(inventory.NewInteractive(a.client), nil).CheckNoDependents(ctx, &kube.Object{Namespace: live.GetNamespace(), Name: live.GetName(), UID: live.GetUID()}); err != nil {
			return nil, err
		}
		a.warnf("it is immutable, so it is deleted and created again")
		secret, err := decodeAs[corev1.Secret](encode(next), nil)
		if err == nil {
			secret, err = NewReplacer(a.client, "restore").replace(ctx, secret, a.dryRun)
		}
		if err != nil {
			return nil, err
		}
		return mustEncode(secret), nil
	case a.resource().Is(kube.Namespaces) && slices.ContainsFunc(added, func(f field) bool { return f.In == specFinalizers }):
		return a.client.FinalizeRaw(ctx, live.GetName(), encode(next), a.dryRun)
	default:
		return update(ctx, a.client, a.resource(), encode(live), encode(next), a.dryRun)
	}
}

func isImmutable(o *unstructured.Unstructured) bool {
	immutable, _, _ := unstructured.NestedBool(o.Object, "immutable")
	return immutable
}

// restOf digests a Secret's type and keys, but for those that the entry puts back.
func (e entry) restOf(secret *unstructured.Unstructured) string {
	rest := slices.DeleteFunc(fieldsIn(secret, "data", false), func(f field) bool { return slices.ContainsFunc(e.Fields, f.samePlace) })
	text := fmt.Appendln(nil, key(e.Target), secret.Object["type"])
	for _, f := range rest {
		text = fmt.Appendln(text, f.Key, f.Value)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// replacedBy reports whether a live Secret is the one that was created in place of the entry's.
func (e entry) replacedBy(live *unstructured.Unstructured) bool {
	return e.Replaced && isImmutable(live) && (e.Rest == "" || e.Rest == e.restOf(live))
}

func parseReply(body []byte, err error) (*unstructured.Unstructured, error) {
	if err != nil {
		return nil, err
	}
	return parse(body)
}

// unmark takes off the sign by which a removal would still delete a Secret that it had emptied.
func unmark(o *unstructured.Unstructured) {
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", kube.EmptiedAnnotation)
}
