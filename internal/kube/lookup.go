package kube

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/words"
)

// fullNames is how many of a kind's aliases come before its short names: the kind, the plural and the singular.
const fullNames = 3

// Lookup finds a kind by a name as kubectl takes it: pods, po, Pod, deployments.apps or deployments.v1.apps. Where
// several groups have the name, the server's order decides. A version that is named is the only one returned.
func (c Catalog) Lookup(typed string) (Served, error) {
	versioned, plain := schema.ParseResourceArg(strings.ToLower(typed))
	tries := []schema.GroupVersionResource{plain.WithVersion("")}
	if versioned != nil {
		tries = slices.Insert(tries, 0, *versioned)
	}
	anyGroup := !strings.Contains(typed, ".")
	for _, try := range tries {
		for _, short := range []bool{false, true} { // One kind's short name may be another's name.
			for _, served := range c.Kinds {
				aliases := served.aliases[:fullNames]
				if short {
					aliases = served.aliases[fullNames:]
				}
				served.Versions = slices.DeleteFunc(slices.Clone(served.Versions), func(r Resource) bool {
					return (!anyGroup && r.Group != try.Group) || (try.Version != "" && r.Version != try.Version)
				})
				if len(served.Versions) > 0 && try.Resource != "" && isAlias(try.Resource, aliases...) {
					return served, nil
				}
			}
		}
	}
	for _, gv := range c.Unavailable {
		if slices.ContainsFunc(tries, func(try schema.GroupVersionResource) bool { return try.Group == gv.Group }) {
			return Served{}, Failf(v1alpha1.ReasonAPIUnavailable, "the kinds of %s are unknown while APIService %s does not answer; restore its server",
				gv, APIServiceName(gv))
		}
	}
	var names []string
	for _, served := range c.Kinds {
		names = append(names, served.Versions[0].GroupResource().String())
	}
	return Served{}, Failf(v1alpha1.ReasonUnknownKind, "the API server has no kind %q; it has %s", typed, words.Nearest(typed, names))
}
