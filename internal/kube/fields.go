package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"excise.dev/excise/internal/lists"
)

// FieldType is a sort of thing that a FieldRemoval takes off an object.
type FieldType string

// The types of field, as status spells them.
const (
	LabelField      FieldType = "label"
	AnnotationField FieldType = "annotation"
	TaintField      FieldType = "taint"
	KeyField        FieldType = "key"
	OwnerField      FieldType = "owner"
	ManagerField    FieldType = "manager"
)

// Field names a label, annotation, taint, ConfigMap key, owner reference or field manager.
type Field struct {
	Type FieldType
	Name string
	// UID tells apart two references to owners of one name.
	UID types.UID
}

func (f Field) String() string { return string(f.Type) + ":" + f.Name }

// OwnerFieldOf returns the field that an owner reference is.
func OwnerFieldOf(ref metav1.OwnerReference) Field {
	return Field{Type: OwnerField, Name: ref.Kind + "/" + ref.Name, UID: ref.UID}
}

// FieldShape has the names of an object's fields, and no value. Labels and owners are in Object itself.
type FieldShape struct {
	Annotations, Data, BinaryData []string
	// Taints and Managers have a name for each entry, in the object's order.
	Taints, Managers []string
	Immutable        bool
	// Applied are the fields that the last-applied annotation has.
	Applied []Field
	// Unreadable is true when there is a last-applied annotation that cannot be parsed.
	Unreadable bool
}

// FieldDetail is what must be read of a kind to learn its fields.
func FieldDetail(r Resource, taints, keys bool) Detail {
	return Detail{Fields: true, Full: (taints && r.Is(Nodes)) || (keys && r.Is(ConfigMaps))}
}

// Fields lists the fields that stand on an object which was read with Detail.Fields.
func (o *Object) Fields() []Field {
	var fields []Field
	o.eachField(func(f Field, _ string) { fields = append(fields, f) })
	return fields
}

// eachField visits the fields with their JSON Pointers, the entries of a list in their order.
func (o *Object) eachField(visit func(f Field, path string)) {
	keyed := func(t FieldType, path string, names []string) {
		for _, name := range names {
			visit(Field{Type: t, Name: name}, path+escape(name))
		}
	}
	listed := func(t FieldType, path string, names []string) {
		for i, name := range names {
			visit(Field{Type: t, Name: name}, path+strconv.Itoa(i))
		}
	}
	keyed(LabelField, "/metadata/labels/", slices.Sorted(maps.Keys(o.Labels)))
	keyed(AnnotationField, "/metadata/annotations/", o.Shape.Annotations)
	listed(TaintField, "/spec/taints/", o.Shape.Taints)
	keyed(KeyField, "/data/", o.Shape.Data)
	keyed(KeyField, "/binaryData/", o.Shape.BinaryData)
	for i, ref := range o.Owners {
		visit(OwnerFieldOf(ref), "/metadata/ownerReferences/"+strconv.Itoa(i))
	}
	listed(ManagerField, "/metadata/managedFields/", o.Shape.Managers)
}

// RemoveFields takes the fields off. It removes entries by index, so the patch must start with GuardVersion.
func (p Patch) RemoveFields(o *Object, fields []Field) Patch {
	var paths []string
	taking := sets.New(fields...)
	o.eachField(func(f Field, path string) {
		if taking.Has(f) {
			paths = append(paths, path)
		}
	})
	for _, path := range slices.Backward(paths) {
		p = append(p, operation{Op: "remove", Path: path})
	}
	if TakesEveryManager(o, fields) {
		// To the server no entries can mean "leave them as they are". It takes one empty entry for none.
		p = append(p, operation{Op: "add", Path: "/metadata/managedFields", Value: json.RawMessage(`[{}]`)})
	}
	return p
}

// TakesEveryManager reports whether no managedFields entry would be left of those that there are.
func TakesEveryManager(o *Object, fields []Field) bool {
	return len(o.Shape.Managers) > 0 && !slices.ContainsFunc(o.Shape.Managers, func(name string) bool {
		return !slices.Contains(fields, Field{Type: ManagerField, Name: name})
	})
}

// addShape is the last place that sees the values of annotations and keys.
func (o *Object) addShape(r Resource, meta *metav1.ObjectMeta, body []byte) error {
	shape := &FieldShape{Annotations: keysOf(meta.Annotations)}
	switch {
	case r.Is(Nodes):
		node, err := unmarshal[struct {
			Spec corev1.NodeSpec `json:"spec"`
		}](body)
		if err != nil {
			return err
		}
		shape.Taints = lists.Map(node.Spec.Taints, func(taint corev1.Taint) string { return intern(taint.Key) })
	case r.Is(ConfigMaps):
		configMap, err := unmarshal[corev1.ConfigMap](body)
		if err != nil {
			return err
		}
		shape.Data, shape.BinaryData = keysOf(configMap.Data), keysOf(configMap.BinaryData)
		shape.Immutable = ptr.Deref(configMap.Immutable, false)
	}
	if annotation := meta.Annotations[corev1.LastAppliedConfigAnnotation]; annotation != "" {
		_, err := cutFields(r, annotation, func(f Field, _ []byte) bool {
			if f.Type != KeyField || r.Is(ConfigMaps) { // A Secret's keys are for a SecretKeyRemoval alone.
				shape.Applied = append(shape.Applied, f)
			}
			return false
		})
		shape.Unreadable = err != nil
	}
	o.Shape = shape
	shape.Managers = lists.Map(meta.ManagedFields, func(entry metav1.ManagedFieldsEntry) string { return intern(entry.Manager) })
	for _, entry := range meta.ManagedFields {
		if set := o.fieldsSet(OwnedBy(entry)); len(set) > 0 {
			applies := entry.Operation == metav1.ManagedFieldsOperationApply
			o.Writers = append(o.Writers, Writer{Manager: intern(entry.Manager), Applies: applies, Set: set})
		}
	}
	return nil
}

func keysOf[V string | []byte | json.RawMessage](values map[string]V) []string {
	return lists.Map(slices.Sorted(maps.Keys(values)), intern)
}

// fieldsSet names the fields that one field manager owns.
func (o *Object) fieldsSet(owned Owned) (names []string) {
	keys := map[FieldType][]string{
		LabelField:      owned.Under("metadata", "labels"),
		AnnotationField: owned.Under("metadata", "annotations"),
		OwnerField:      owned.Under("metadata", "ownerReferences"),
		KeyField:        append(owned.Under("data"), owned.Under("binaryData")...),
	}
	if slices.Contains(owned.Under("spec"), "taints") { // The list has one owner as a whole.
		keys[TaintField] = o.Shape.Taints
	}
	for _, f := range o.Fields() {
		if slices.Contains(keys[f.Type], cmp.Or(string(f.UID), f.Name)) {
			names = append(names, intern(f.String()))
		}
	}
	return names
}
