// Package search finds the copies of a secret value in a cluster. It sees Secret values, and returns none.
package search

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/needle"
	"excise.dev/excise/internal/words"
)

// MaxUnpacked bounds what is decoded and decompressed for one object.
const MaxUnpacked = 64 << 20

// Sighting says where in one Secret or ConfigMap a value stands.
type Sighting struct {
	Object                    *kube.Object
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
	Form needle.Form
}

// Found reports whether the value is anywhere in the object.
func (s Sighting) Found() bool { return len(s.Keys)+len(s.Annotations)+len(s.Labels) > 0 }

// NeedleFrom takes the value of a Secret's key.
func NeedleFrom(ctx context.Context, c *kube.Client, secret types.NamespacedName, key string) (needle.Needle, error) {
	body, err := c.GetRaw(ctx, kube.Secrets, secret)
	if err != nil {
		return needle.Needle{}, err
	}
	_, data, err := decodeData(kube.Secrets, kube.Encoded{Bytes: body})
	if err != nil {
		return needle.Needle{}, err
	}
	value, ok := data[key]
	if !ok {
		return needle.Needle{}, fmt.Errorf("it has no key %q; it has %s", key, words.Nearest(key, slices.Collect(maps.Keys(data))))
	}
	return needle.New(value)
}

// FindValue reads the Secrets or ConfigMaps of a namespace, or with none of all, and compares them here: the value
// is in no request. It visits those that hold the value or could not be searched to the end.
func FindValue(ctx context.Context, c *kube.Client, n needle.Needle, r kube.Resource, namespace string, visit func(Sighting)) error {
	return c.ListEncoded(ctx, kube.Query{Resource: r, Namespace: namespace, Detail: kube.Detail{Full: true}}, func(item kube.Encoded) (bool, error) {
		meta, data, err := decodeData(r, item)
		if err != nil {
			return false, err
		}
		if backup := meta.Labels[v1alpha1.BackupLabel]; backup != "" && r.Is(kube.Secrets) {
			visit(Sighting{Object: &kube.Object{Namespace: meta.Namespace, Name: meta.Name}, Backup: backup})
		} else if sighting := lookIn(n, r, meta, data); sighting.Found() || sighting.CutShort {
			visit(sighting)
		}
		return true, nil
	})
}

func decodeData(r kube.Resource, body kube.Encoded) (*metav1.ObjectMeta, map[string][]byte, error) {
	if r.Is(kube.Secrets) {
		secret, err := kube.Decode[corev1.Secret](body)
		if err != nil {
			return nil, nil, err
		}
		return &secret.ObjectMeta, secret.Data, nil
	}
	configMap, err := kube.Decode[corev1.ConfigMap](body)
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

func lookIn(n needle.Needle, r kube.Resource, meta *metav1.ObjectMeta, data map[string][]byte) Sighting {
	s := &needle.Unpacker{Room: MaxUnpacked}
	sighting := Sighting{
		Object: &kube.Object{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, Labels: meta.Labels},
		Keys:   placesIn(n, s, data), Annotations: placesIn(n, s, meta.Annotations), Labels: placesIn(n, s, meta.Labels),
	}
	rest, err := kube.WithoutFields(r, meta.Annotations[corev1.LastAppliedConfigAnnotation], kube.KeyFields(PlaceNames(sighting.Keys)))
	sighting.CutWithKeys = err == nil && n.Find([]byte(rest), s) == needle.Absent
	sighting.CutShort = s.CutShort
	return sighting
}

func placesIn[Value string | []byte](n needle.Needle, s *needle.Unpacker, values map[string]Value) (places []Place) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if form := n.Find([]byte(values[name]), s); form != needle.Absent {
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
