package kube

import (
	"bytes"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Owned is the set of fields that one field manager owns.
type Owned struct{ set *fieldpath.Set }

// OwnedBy reads a managedFields entry. One that cannot be parsed owns nothing.
func OwnedBy(entry metav1.ManagedFieldsEntry) Owned {
	set := fieldpath.NewSet()
	if entry.FieldsV1 == nil || set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
		return Owned{fieldpath.NewSet()}
	}
	return Owned{set}
}

// Under names what is owned directly under a path: the keys of a map, the values of a set, or the keys of a list.
func (o Owned) Under(path ...string) (names []string) {
	set := o.set
	for _, name := range path {
		set = set.WithPrefix(fieldpath.PathElement{FieldName: &name})
	}
	set.Members.Iterate(func(member fieldpath.PathElement) {
		switch {
		case member.FieldName != nil:
			names = append(names, intern(*member.FieldName))
		case member.Value != nil && (*member.Value).IsString():
			names = append(names, intern((*member.Value).AsString()))
		case member.Key != nil && len(*member.Key) == 1 && (*member.Key)[0].Value.IsString():
			names = append(names, (*member.Key)[0].Value.AsString())
		}
	})
	return names
}
