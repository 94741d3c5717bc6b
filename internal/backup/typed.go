package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/kube"
)

// These are requests for Go types. Unlike kube.GetAs they keep a Secret's values.

func decodeAs[T any](body []byte, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	into := new(T)
	if json.Unmarshal(body, into) != nil {
		return nil, errUndecodable
	}
	return into, nil
}

func mustEncode(o metav1.Object) []byte {
	body, _ := json.Marshal(o) //nolint:errchkjson // API types always encode.
	return body
}

func keyOf(o metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}
}

type object[T any] interface {
	*T
	metav1.Object
}

func getAs[T any](ctx context.Context, c *kube.Client, r kube.Resource, key types.NamespacedName) (*T, error) {
	return decodeAs[T](c.GetRaw(ctx, r, key))
}

func listAs[T any](ctx context.Context, c *kube.Client, q kube.Query) (all []*T, err error) {
	var undecodable error
	err = c.ListRaw(ctx, q, func(body []byte) bool {
		var one *T
		if one, undecodable = decodeAs[T](body, nil); one != nil {
			all = append(all, one)
		}
		return undecodable == nil
	})
	return all, cmp.Or(err, undecodable)
}

func createAs[T any, O object[T]](ctx context.Context, c *kube.Client, r kube.Resource, o O, dryRun bool) (*T, error) {
	return decodeAs[T](c.CreateRaw(ctx, r, o.GetNamespace(), mustEncode(o), dryRun))
}

// update sends the difference between two states of an object, which lands only on the first.
func update(ctx context.Context, c *kube.Client, r kube.Resource, before, after []byte, dryRun bool) ([]byte, error) {
	was, err := parse(before)
	if err != nil {
		return nil, err
	}
	was.SetResourceVersion("") // So that it is part of the difference.
	patch, err := jsonpatch.CreateMergePatch(encode(was), after)
	if err != nil {
		return nil, errUndecodable
	}
	return c.MergeRaw(ctx, r, keyOf(was), patch, dryRun)
}

// setManagers gives a new object the field managers of the old. A create makes its sender the owner of every field,
// with whom the next server-side apply of Helm or kubectl would conflict.
func setManagers(ctx context.Context, c *kube.Client, r kube.Resource, created metav1.Object, managers []metav1.ManagedFieldsEntry) error {
	managers = slices.DeleteFunc(slices.Clone(managers), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == kube.FieldManager })
	if len(managers) == 0 {
		return nil
	}
	patch := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: created.GetUID(), ManagedFields: managers}}
	_, err := c.MergeRaw(ctx, r, keyOf(created), mustEncode(patch), false)
	return err
}
