package kube

import (
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// shortValue is the length under which a value turns up elsewhere by chance.
	shortValue = 4
	// maxUnpacked is twice the most that a Secret's data takes in base64.
	maxUnpacked = 3 << 20
)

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
	var applied map[string][][]byte
	if annotation := secret.Annotations[corev1.LastAppliedConfigAnnotation]; annotation != "" {
		if manifest, err := parseLastApplied(annotation); err == nil {
			applied = manifest.Values()
		} else {
			shape.Unreadable = true
		}
	}
	annotations := searchable(secret.Annotations)
	keysOf := map[string][]string{}
	add := func(key SecretKey, values [][]byte) {
		key.CopiedIn = copiesIn(annotations, values)
		shape.Keys = append(shape.Keys, key)
		for _, value := range values {
			if len(value) >= shortValue {
				keysOf[string(value)] = append(keysOf[string(value)], key.Name)
			}
		}
	}
	for name, value := range secret.Data {
		add(SecretKey{Name: name, InData: true, Applied: applied[name] != nil, Empty: len(value) == 0}, append(applied[name], value))
	}
	for name, values := range applied {
		if _, inData := secret.Data[name]; !inData {
			add(SecretKey{Name: name, Applied: true, Empty: !slices.ContainsFunc(values, func(v []byte) bool { return len(v) > 0 })}, values)
		}
	}
	slices.SortFunc(shape.Keys, func(a, b SecretKey) int { return strings.Compare(a.Name, b.Name) })
	for _, names := range keysOf {
		if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > 1 {
			shape.Twins = append(shape.Twins, names)
		}
	}
	slices.SortFunc(shape.Twins, slices.Compare)
	return shape
}

// searchable returns the annotations in which to look for copies. One that is gzip in base64, as Rancher's
// objectset.rio.cattle.io/applied, is unpacked, up to maxUnpacked bytes for the whole Secret.
func searchable(annotations map[string]string) map[string]string {
	texts, room := map[string]string{}, int64(maxUnpacked)
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if name == corev1.LastAppliedConfigAnnotation {
			continue
		}
		text := annotations[name]
		packed := base64.NewDecoder(base64.RawStdEncoding, strings.NewReader(strings.TrimRight(text, "=")))
		if reader, err := gzip.NewReader(packed); err == nil {
			unpacked, _ := io.ReadAll(io.LimitReader(reader, room)) // What comes before a fault can still hold a value.
			room -= int64(len(unpacked))
			text += "\n" + string(unpacked)
		}
		texts[name] = text
	}
	return texts
}

func copiesIn(annotations map[string]string, values [][]byte) []string {
	var names []string
	for name, text := range annotations {
		if slices.ContainsFunc(values, func(value []byte) bool { return holds(text, value) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// holds reports whether text has the value plain, in base64 or escaped for JSON. A very short value turns up in
// any text by chance, so it counts only when it stands alone or in quotes.
func holds(text string, value []byte) bool {
	if len(value) == 0 || len(value) > len(text) {
		return false
	}
	forms := []string{string(value), base64.StdEncoding.EncodeToString(value)}
	if quoted, err := json.Marshal(string(value)); err == nil {
		forms = append(forms, string(quoted[1:len(quoted)-1]))
	}
	return slices.ContainsFunc(forms, func(form string) bool {
		if len(value) < shortValue {
			return text == form || strings.Contains(text, `"`+form+`"`)
		}
		return strings.Contains(text, form)
	})
}

// CutFromLastApplied extends a patch to take keys out of a Secret's last-applied annotation.
func (c *Client) CutFromLastApplied(ctx context.Context, o *Object, patch Patch, keys []string) (Patch, error) {
	return c.editLastApplied(ctx, Secrets, o, patch, func(annotation string) (string, error) {
		manifest, err := parseLastApplied(annotation)
		if err != nil {
			return "", err
		}
		return manifest.Cut(keys)
	})
}
