package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// CutFieldsFromLastApplied extends a patch to take fields out of an object's last-applied annotation.
func (c *Client) CutFieldsFromLastApplied(ctx context.Context, r Resource, o *Object, patch Patch, fields []Field) (Patch, error) {
	return c.editLastApplied(ctx, r, o, patch, func(annotation string) (string, error) {
		return cutFields(r, annotation, sets.New(fields...).Has)
	})
}

// editLastApplied extends a patch to rewrite the annotation. That holds values and so is not kept in Object; it is
// read here, and must be that of the version that was evaluated.
func (c *Client) editLastApplied(ctx context.Context, r Resource, o *Object, patch Patch, rewrite func(string) (string, error)) (Patch, error) {
	body, err := c.do(ctx, objectRequest(http.MethodGet, "get", r, o, Detail{}))
	if err != nil {
		return nil, err
	}
	current, err := unmarshalTyped[metav1.PartialObjectMetadata](body)
	if err != nil {
		return nil, err
	}
	if current.ResourceVersion != o.ResourceVersion {
		return nil, ErrStale
	}
	annotation, err := rewrite(current.Annotations[corev1.LastAppliedConfigAnnotation])
	if err != nil {
		return nil, err
	}
	return patch.replace("/metadata/annotations/"+escape(corev1.LastAppliedConfigAnnotation), annotation), nil
}

// cutFields offers each field of a last-applied annotation to cut, and returns the annotation without those that
// it chose. An emptied section stays, as in lastApplied.Cut.
func cutFields(r Resource, annotation string, cut func(Field) bool) (string, error) {
	keys := func(t FieldType) edit {
		return editing(func(section map[string]json.RawMessage) (map[string]json.RawMessage, error) {
			for _, key := range keysOf(section) {
				if cut(Field{Type: t, Name: key}) {
					delete(section, key)
				}
			}
			return section, nil
		})
	}
	sections := map[string]edit{"metadata": within(map[string]edit{
		"labels":          keys(LabelField),
		"annotations":     keys(AnnotationField),
		"ownerReferences": dropping(func(ref metav1.OwnerReference) bool { return cut(OwnerFieldOf(ref)) }),
	})}
	if r.Is(ConfigMaps) {
		sections["data"], sections["binaryData"] = keys(KeyField), keys(KeyField)
	}
	if r.Is(Nodes) {
		sections["spec"] = within(map[string]edit{
			"taints": dropping(func(taint corev1.Taint) bool { return cut(Field{Type: TaintField, Name: taint.Key}) }),
		})
	}
	edited, err := within(sections)(json.RawMessage(annotation))
	return string(edited) + "\n", err
}

// edit changes one JSON value, and leaves the bytes of all that it does not concern.
type edit func(json.RawMessage) (json.RawMessage, error)

func editing[T map[string]json.RawMessage | []json.RawMessage](change func(T) (T, error)) edit {
	return func(raw json.RawMessage) (json.RawMessage, error) {
		var value T
		err := json.Unmarshal(raw, &value)
		if err == nil {
			value, err = change(value)
		}
		if err == nil {
			raw, err = json.Marshal(value)
		}
		if err != nil {
			return nil, errUnreadable
		}
		return raw, nil
	}
}

func within(members map[string]edit) edit {
	return editing(func(object map[string]json.RawMessage) (_ map[string]json.RawMessage, err error) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			if raw, ok := object[name]; ok && err == nil {
				object[name], err = members[name](raw)
			}
		}
		return object, err
	})
}

func dropping[T metav1.OwnerReference | corev1.Taint](drop func(T) bool) edit {
	return editing(func(list []json.RawMessage) ([]json.RawMessage, error) {
		return slices.DeleteFunc(list, func(raw json.RawMessage) bool {
			entry, err := unmarshal[T](raw)
			return err == nil && drop(*entry)
		}), nil
	})
}
