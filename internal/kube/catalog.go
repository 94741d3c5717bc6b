package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NewServed describes a kind, with its singular name and its short names.
func NewServed(versions []Resource, verbs []string, singular string, short ...string) Served {
	return Served{Versions: versions, Verbs: verbs, aliases: append([]string{versions[0].Kind, versions[0].Resource, singular}, short...)}
}

// ForOwner finds the kind that an owner reference names: at its version while that is served, or else at another.
func (c Catalog) ForOwner(apiVersion, kind string) (Resource, bool) {
	gvk := schema.FromAPIVersionAndKind(apiVersion, kind)
	for _, s := range c.Kinds {
		if r := s.Versions[0]; r.Group == gvk.Group && r.Kind == kind && gvk.Version != "" {
			return s.Versions[max(0, slices.IndexFunc(s.Versions, func(r Resource) bool { return r.Version == gvk.Version }))], true
		}
	}
	return Resource{}, false
}

// IsEvent reports whether this is either of the two kinds that Events are served as.
func (r Resource) IsEvent() bool {
	return r.Resource == "events" && (r.Group == "" || r.Group == "events.k8s.io")
}
