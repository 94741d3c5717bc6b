package kube

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/words"
)

// Sighting says where in one Secret or ConfigMap a value stands.
type Sighting struct {
	Object                    *Object
	Keys, Annotations, Labels []Place
	// CutWithKeys is true when removing Keys also takes the value out of the last-applied annotation.
	CutWithKeys bool
	// CutShort is true when the object unpacks to more than is searched.
	CutShort bool
	// Backup names the RemovalBackup that the object is a part of. A part cannot be searched by itself.
	Backup string
}

// Place is a key, annotation or label that holds a value.
type Place struct {
	Name string
	Form Form
}

// Found reports whether the value is anywhere in the object.
func (s Sighting) Found() bool { return len(s.Keys)+len(s.Annotations)+len(s.Labels) > 0 }

// NeedleFrom takes the value of a Secret's key.
func (c *Client) NeedleFrom(ctx context.Context, secret types.NamespacedName, key string) (Needle, error) {
	body, err := c.do(ctx, objectRequest(http.MethodGet, "get", Secrets, &Object{Namespace: secret.Namespace, Name: secret.Name}, Detail{Full: true}))
	if err != nil {
		return Needle{}, err
	}
	_, data, err := decodeData(Secrets, body)
	if err != nil {
		return Needle{}, err
	}
	value, ok := data[key]
	if !ok {
		return Needle{}, fmt.Errorf("it has no key %q; it has %s", key, words.Nearest(key, slices.Collect(maps.Keys(data))))
	}
	return NewNeedle(value)
}

// FindValue reads the Secrets or ConfigMaps of a namespace, or with none of all, and compares them here: the value
// is in no request. It visits those that hold the value or could not be searched to the end.
func (c *Client) FindValue(ctx context.Context, needle Needle, r Resource, namespace string, visit func(Sighting)) error {
	return c.pages(ctx, Query{Resource: r, Namespace: namespace, Detail: Detail{Full: true}}, func(item []byte) (bool, error) {
		meta, data, err := decodeData(r, item)
		if err != nil {
			return false, err
		}
		if backup := meta.Labels[v1alpha1.BackupLabel]; backup != "" && r.Is(Secrets) {
			visit(Sighting{Object: &Object{Namespace: meta.Namespace, Name: meta.Name}, Backup: backup})
		} else if sighting := needle.lookIn(meta, data); sighting.Found() || sighting.CutShort {
			visit(sighting)
		}
		return true, nil
	})
}

func decodeData(r Resource, body []byte) (*metav1.ObjectMeta, map[string][]byte, error) {
	if r.Is(Secrets) {
		secret, err := unmarshalTyped[corev1.Secret](body)
		if err != nil {
			return nil, nil, err
		}
		return &secret.ObjectMeta, secret.Data, nil
	}
	configMap, err := unmarshal[corev1.ConfigMap](body)
	if err != nil {
		return nil, nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, text := range configMap.Data {
		data[key] = []byte(text)
	}
	return &configMap.ObjectMeta, data, nil
}

func (n Needle) lookIn(meta *metav1.ObjectMeta, data map[string][]byte) Sighting {
	s := n.search()
	sighting := Sighting{
		Object: &Object{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Labels: meta.Labels},
		Keys:   placesIn(s, data), Annotations: placesIn(s, meta.Annotations), Labels: placesIn(s, meta.Labels),
	}
	if applied, err := parseLastApplied(meta.Annotations[corev1.LastAppliedConfigAnnotation]); err == nil && len(sighting.Keys) > 0 {
		rest, err := applied.Cut(PlaceNames(sighting.Keys))
		sighting.CutWithKeys = err == nil && s.in([]byte(rest)) == FormAbsent
	}
	sighting.CutShort = s.cutShort
	return sighting
}

func placesIn[Value string | []byte](s *search, values map[string]Value) (places []Place) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if form := s.in([]byte(values[name])); form != FormAbsent {
			places = append(places, Place{name, form})
		}
	}
	return places
}

// PlaceNames returns the name of each place.
func PlaceNames(places []Place) (names []string) {
	for _, place := range places {
		names = append(names, place.Name)
	}
	return names
}
