package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SecretShape is all that a decision needs to know of a Secret's contents, without any value.
type SecretShape struct {
	Type      corev1.SecretType
	Immutable bool
	// Keys are those in data or in the last-applied annotation, sorted by name.
	Keys []SecretKey
	// Unreadable is true when there is a last-applied annotation that cannot be parsed.
	Unreadable  bool
	HelmRelease string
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
		HelmRelease: secret.Annotations["meta.helm.sh/release-name"],
	}
	var applied map[string][][]byte
	if annotation := secret.Annotations[corev1.LastAppliedConfigAnnotation]; annotation != "" {
		if manifest, err := parseLastApplied(annotation); err == nil {
			applied = manifest.Values()
		} else {
			shape.Unreadable = true
		}
	}
	for name, value := range secret.Data {
		shape.Keys = append(shape.Keys, SecretKey{
			Name: name, InData: true, Applied: applied[name] != nil, Empty: len(value) == 0,
			CopiedIn: copiesIn(secret.Annotations, append(applied[name], value)),
		})
	}
	for name, values := range applied {
		if _, inData := secret.Data[name]; !inData {
			shape.Keys = append(shape.Keys, SecretKey{
				Name: name, Applied: true, Empty: !slices.ContainsFunc(values, func(v []byte) bool { return len(v) > 0 }),
				CopiedIn: copiesIn(secret.Annotations, values),
			})
		}
	}
	slices.SortFunc(shape.Keys, func(a, b SecretKey) int { return strings.Compare(a.Name, b.Name) })
	return shape
}

func copiesIn(annotations map[string]string, values [][]byte) []string {
	var names []string
	for name, text := range annotations {
		if name != corev1.LastAppliedConfigAnnotation &&
			slices.ContainsFunc(values, func(value []byte) bool { return holds(text, value) }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// holds reports whether text has the value plain, in base64 or escaped for JSON. A very short value turns up in
// any text by chance, so it counts only when it stands alone or in quotes.
func holds(text string, value []byte) bool {
	const short = 4
	if len(value) == 0 || len(value) > len(text) {
		return false
	}
	forms := []string{string(value), base64.StdEncoding.EncodeToString(value)}
	if quoted, err := json.Marshal(string(value)); err == nil {
		forms = append(forms, string(quoted[1:len(quoted)-1]))
	}
	return slices.ContainsFunc(forms, func(form string) bool {
		if len(value) < short {
			return text == form || strings.Contains(text, `"`+form+`"`)
		}
		return strings.Contains(text, form)
	})
}

// CutFromLastApplied extends a patch to take keys out of a Secret's last-applied annotation. The annotation holds
// values and so is not kept in Object; it is read here, and must be that of the version that was evaluated.
func (c *Client) CutFromLastApplied(ctx context.Context, o *Object, patch Patch, keys []string) (Patch, error) {
	body, err := c.do(ctx, objectRequest(http.MethodGet, "get", Secrets, o, Detail{}))
	if err != nil {
		return nil, err
	}
	current, err := unmarshal[metav1.PartialObjectMetadata](body)
	if err != nil {
		return nil, err
	}
	if current.ResourceVersion != o.ResourceVersion {
		return nil, ErrStale
	}
	manifest, err := parseLastApplied(current.Annotations[corev1.LastAppliedConfigAnnotation])
	if err != nil {
		return nil, err
	}
	annotation, err := manifest.Cut(keys)
	if err != nil {
		return nil, err
	}
	return patch.replace("/metadata/annotations/"+escape(corev1.LastAppliedConfigAnnotation), annotation), nil
}
