package kube

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"excise.dev/excise/internal/needle"
)

// maxUnpacked is twice the most that a Secret's data takes in base64.
const maxUnpacked = 3 << 20

// SecretShape is all that a decision needs to know of a Secret's contents, without any value.
type SecretShape struct {
	Type      corev1.SecretType
	Immutable bool
	// Keys are those in data or in the last-applied annotation, sorted by name.
	Keys []SecretKey
	// Twins has a sorted list for each value that stands under several keys.
	Twins [][]string
	// Unreadable is true when there is a last-applied annotation that cannot be parsed.
	Unreadable bool
	// TokenOf names the ServiceAccount whose token this is.
	TokenOf string
	// HelmHistory names where Helm keeps the Secret's manifest, if it does.
	HelmHistory string
}

// SecretKey says where one key stands.
type SecretKey struct {
	Name   string
	InData bool
	// Applied is true when the last-applied annotation has the key.
	Applied bool
	// Empty is about the value in data or, for a key that is not there, in the annotation.
	Empty bool
	// CopiedIn names the other annotations that hold the value.
	CopiedIn []string
}

// DataKeys returns the names of the keys in data.
func (s *SecretShape) DataKeys() []string {
	var names []string
	for _, key := range s.Keys {
		if key.InData {
			names = append(names, key.Name)
		}
	}
	return names
}

// fromSecret is the last place that sees a Secret's values.
func fromSecret(secret *corev1.Secret, d Detail) (*Object, error) {
	o := fromMeta(&secret.ObjectMeta, d.Full)
	if d.Full {
		o.Secret = shapeOf(secret)
	}
	if d.Body {
		shown := corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
			ObjectMeta: secret.ObjectMeta, Type: secret.Type, Immutable: secret.Immutable,
		}
		shown.Annotations = nil
		var err error
		if o.Body, err = json.Marshal(shown); err != nil {
			return nil, errUndecodable
		}
	}
	return o, nil
}

func shapeOf(secret *corev1.Secret) *SecretShape {
	shape := &SecretShape{
		Type:        secret.Type,
		Immutable:   secret.Immutable != nil && *secret.Immutable,
		HelmHistory: helmHistory(secret.Annotations),
	}
	if secret.Type == corev1.SecretTypeServiceAccountToken {
		shape.TokenOf = secret.Annotations[corev1.ServiceAccountNameKey]
	}
	values := map[string][][]byte{}
	if annotation := secret.Annotations[corev1.LastAppliedConfigAnnotation]; annotation != "" {
		_, err := cutFields(Secrets, annotation, func(f Field, value []byte) bool {
			if f.Type == KeyField {
				values[f.Name] = append(values[f.Name], value)
			}
			return false
		})
		if err != nil {
			shape.Unreadable = true
			clear(values)
		}
	}
	applied := sets.KeySet(values)
	for name, value := range secret.Data {
		values[name] = append(values[name], value)
	}
	copies := copiesIn(secret.Annotations, values)
	keysOf := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, inData := secret.Data[name]
		if !inData {
			value = slices.Concat(values[name]...)
		}
		key := SecretKey{Name: name, InData: inData, Applied: applied.Has(name), Empty: len(value) == 0, CopiedIn: copies[name]}
		shape.Keys = append(shape.Keys, key)
		for _, value := range values[name] {
			if len(value) >= needle.MinBytes {
				keysOf[string(value)] = append(keysOf[string(value)], name)
			}
		}
	}
	for _, names := range keysOf {
		names = slices.Compact(names)
		if len(names) > 1 {
			shape.Twins = append(shape.Twins, names)
		}
	}
	slices.SortFunc(shape.Twins, slices.Compare)
	return shape
}

// copiesIn names, for each key, the annotations other than last-applied that hold one of its values.
func copiesIn(annotations map[string]string, values map[string][][]byte) map[string][]string {
	needles, shortest := map[string][]needle.Needle{}, needle.MaxBytes
	for key, candidates := range values {
		for _, value := range candidates {
			needles[key] = append(needles[key], needle.Of(value))
			shortest = min(shortest, max(len(bytes.TrimSpace(value)), needle.MinBytes))
		}
	}
	copies, unpacker := map[string][]string{}, needle.Unpacker{Room: maxUnpacked}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if name == corev1.LastAppliedConfigAnnotation {
			continue
		}
		for text := range unpacker.Layers([]byte(annotations[name]), shortest) {
			for key, candidates := range needles {
				inText := func(n needle.Needle) bool { return n.In(text) }
				if !slices.Contains(copies[key], name) && slices.ContainsFunc(candidates, inText) {
					copies[key] = append(copies[key], name)
				}
			}
		}
	}
	return copies
}
