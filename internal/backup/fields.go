package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

var errUndecodable = errors.New("the object could not be decoded")

// parse reads an object of any kind.
func parse(body []byte) (*unstructured.Unstructured, error) {
	o := &unstructured.Unstructured{}
	if kjson.Unmarshal(body, &o.Object) != nil || o.Object == nil {
		return nil, errUndecodable
	}
	return o, nil
}

func encode(o *unstructured.Unstructured) []byte {
	body, _ := json.Marshal(o.Object) //nolint:errchkjson // It was decoded from JSON.
	return body
}

// field is one thing that a patch took off an object: a key of a map, or an element of a list.
type field struct {
	// In is the map or list, such as metadata.labels.
	In string `json:"in"`
	// Key is set for a map, and Index for a list.
	Key   string `json:"key,omitempty"`
	Index int    `json:"index,omitempty"`
	Value any    `json:"value"`
	// Applied marks a field of the manifest in kubectl's last-applied annotation.
	Applied bool `json:"applied,omitempty"`
}

// place is a map or list from which a removal can take something.
type place struct {
	noun string
	list bool
	// identity are the keys that tell a list's elements apart, and shown those that name one. A string is its own.
	identity, shown []string
}

const (
	finalizers     = "metadata.finalizers"
	specFinalizers = "spec.finalizers"
	owners         = "metadata.ownerReferences"
	taints         = "spec.taints"
)

var places = map[string]place{
	"metadata.labels":      {noun: "label"},
	"metadata.annotations": {noun: "annotation"},
	"data":                 {noun: "key"},
	"stringData":           {noun: "key"},
	"binaryData":           {noun: "key"},
	finalizers:             {noun: "finalizer", list: true},
	specFinalizers:         {noun: "finalizer", list: true},

	owners: {noun: "owner", list: true, identity: []string{"apiVersion", "kind", "name"}, shown: []string{"kind", "name"}},
	taints: {noun: "taint", list: true, identity: []string{"key", "effect"}, shown: []string{"key"}},
	"metadata.managedFields": {
		noun: "manager", list: true, identity: []string{"manager", "operation", "subresource"}, shown: []string{"manager"},
	},
}

func pick(element any, keys []string) string {
	entries, isMap := element.(map[string]any)
	if !isMap {
		return fmt.Sprint(element)
	}
	var values []string
	for _, k := range keys {
		value, _ := entries[k].(string)
		values = append(values, value)
	}
	return strings.Join(values, "/")
}

// name is what a result calls the field, without its value. It is empty for one that no removal takes.
func (f field) name() string {
	switch p, known := places[f.In]; {
	case !known || f.Value == nil || f.Index < 0 || p.list != (f.Key == "") || (f.In == "stringData" && !f.Applied):
		return ""
	case p.list:
		return p.noun + ":" + pick(f.Value, p.shown)
	default:
		return p.noun + ":" + f.Key
	}
}

func (f field) isList() bool { return places[f.In].list }

func (f field) samePlace(other field) bool {
	p := places[f.In]
	return f.In == other.In && f.Key == other.Key && f.Applied == other.Applied &&
		(!p.list || pick(f.Value, p.identity) == pick(other.Value, p.identity))
}

// differs reports whether a field in the same place has another value. Of a list's elements only a taint has one.
func (f field) differs(other field) bool {
	if f.In == taints {
		return pick(f.Value, []string{"value"}) != pick(other.Value, []string{"value"})
	}
	return !places[f.In].list && !reflect.DeepEqual(f.Value, other.Value)
}

func names(fields []field) []string {
	var all []string
	for _, f := range fields {
		all = append(all, f.name())
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// fieldsIn returns what an object has in one place.
func fieldsIn(o *unstructured.Unstructured, in string, applied bool) []field {
	var fields []field
	switch held, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(in, ".")...); held := held.(type) {
	case map[string]any:
		for _, k := range slices.Sorted(maps.Keys(held)) {
			fields = append(fields, field{In: in, Key: k, Value: held[k], Applied: applied})
		}
	case []any:
		for i, element := range held {
			fields = append(fields, field{In: in, Index: i, Value: element, Applied: applied})
		}
	}
	return fields
}

func lastApplied(o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return parse([]byte(o.GetAnnotations()[corev1.LastAppliedConfigAnnotation]))
}

// taken returns the fields that an object has before a write, and not after it.
func taken(before, after *unstructured.Unstructured) []field {
	fields := missing(before, after, false)
	if was, err := lastApplied(before); err == nil {
		if is, err := lastApplied(after); err == nil {
			fields = append(fields, missing(was, is, true)...)
		}
	}
	return fields
}

func missing(before, after *unstructured.Unstructured, applied bool) []field {
	var fields []field
	for _, in := range slices.Sorted(maps.Keys(places)) {
		left := map[string]bool{}
		id := func(f field) string {
			if places[in].list {
				return fmt.Sprint(f.Value)
			}
			return f.Key
		}
		for _, f := range fieldsIn(after, in, applied) {
			left[id(f)] = true
		}
		gone := slices.DeleteFunc(fieldsIn(before, in, applied), func(f field) bool { return left[id(f)] || f.name() == "" })
		fields = append(fields, gone...)
	}
	return fields
}

// putBack adds the fields that an object lacks, and overwrites nothing. It returns those that it added, and those
// whose place holds another value. The last-applied annotation follows as far as it can, and is never in the way.
func putBack(o *unstructured.Unstructured, fields []field) (added, inTheWay []field) {
	manifest, _ := lastApplied(o)
	for _, f := range fields {
		into := o
		if f.Applied {
			into = manifest
		}
		if into == nil {
			continue
		}
		present := fieldsIn(into, f.In, f.Applied)
		if i := slices.IndexFunc(present, f.samePlace); i >= 0 {
			if !f.Applied && f.differs(present[i]) {
				inTheWay = append(inTheWay, f)
			}
		} else if f.addTo(into) == nil {
			added = append(added, f)
		} else {
			inTheWay = append(inTheWay, f)
		}
	}
	if slices.ContainsFunc(added, func(f field) bool { return f.Applied }) {
		annotations := o.GetAnnotations()
		annotations[corev1.LastAppliedConfigAnnotation] = string(encode(manifest)) + "\n"
		o.SetAnnotations(annotations)
	}
	return added, inTheWay
}

func (f field) addTo(o *unstructured.Unstructured) error {
	path := strings.Split(f.In, ".")
	if !places[f.In].list {
		return unstructured.SetNestedField(o.Object, f.Value, append(path, f.Key)...)
	}
	list, _, _ := unstructured.NestedSlice(o.Object, path...)
	return unstructured.SetNestedSlice(o.Object, slices.Insert(list, min(f.Index, len(list)), f.Value), path...)
}
