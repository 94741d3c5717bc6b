package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/words"
)

const acceptDiscovery = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// Served is one kind that the server offers.
type Served struct {
	// Versions has the preferred version first.
	Versions []Resource
	Verbs    []string
	aliases  []string
}

// Catalog is everything that the server offers.
type Catalog struct {
	Kinds []Served
	// Unavailable are the group versions whose kinds the server could not learn.
	Unavailable []schema.GroupVersion
}

// APIServiceName is the name of the APIService that serves a group version.
func APIServiceName(gv schema.GroupVersion) string { return gv.Version + "." + gv.Group }

// Resolve finds a kind, typed in any way that kubectl takes, within one group version.
func (c *Client) Resolve(ctx context.Context, apiVersion, kind string) (Resource, error) {
	gv, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || gv.Version == "" {
		return Resource{}, Failf(v1alpha1.ReasonInvalidSpec, "target.apiVersion: %q is not a group and version", apiVersion)
	}
	body, err := c.do(ctx, request{method: http.MethodGet, resource: Resource{GroupVersionResource: gv.WithResource("")}, accept: acceptJSON})
	if Failed(err, v1alpha1.ReasonUnknownKind) {
		return Resource{}, c.unknownKind(ctx, gv, kind, nil)
	} else if err != nil {
		return Resource{}, err
	}
	list, err := unmarshal[metav1.APIResourceList](body)
	if err != nil {
		return Resource{}, err
	}
	resources := slices.DeleteFunc(list.APIResources, func(r metav1.APIResource) bool { return strings.Contains(r.Name, "/") })
	// One kind's short name may be another's name, so the closer match is tried first.
	for _, matches := range []func(metav1.APIResource) bool{
		func(r metav1.APIResource) bool { return r.Kind == kind },
		func(r metav1.APIResource) bool { return isAlias(kind, r.Kind, r.Name, r.SingularName) },
		func(r metav1.APIResource) bool { return isAlias(kind, r.ShortNames...) },
	} {
		if i := slices.IndexFunc(resources, matches); i >= 0 {
			r := resources[i]
			ending := r.StorageVersionHash != "" && slices.Equal(r.Verbs, endingCRDVerbs)
			return Resource{gv.WithResource(r.Name), r.Kind, r.Namespaced, aggregated(gv.Group, r.Verbs) && !ending}, nil
		}
	}
	return Resource{}, c.unknownKind(ctx, gv, kind, resources)
}

// crdVerbs is the order in which the server lists the verbs of a custom resource. Other servers sort theirs. This
// tells the two apart without the right to read APIServices, and errs toward taking a kind for aggregated.
var crdVerbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}

// endingCRDVerbs are those of a CRD that is terminating. They are sorted, and so prove nothing alone.
var endingCRDVerbs = []string{"delete", "deletecollection", "get", "list", "watch"}

func aggregated(group string, verbs []string) bool {
	return !BuiltInGroup(group) && !slices.Equal(verbs, crdVerbs)
}

// BuiltInGroup reports whether an API group is one of Kubernetes' own.
func BuiltInGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == CRDs.Group || group == APIServices.Group
}

// Lacks reports whether the server was seen to offer a kind, typed in any way, in no version at all.
func (c Catalog) Lacks(group, kind string) bool {
	return !slices.ContainsFunc(c.Unavailable, func(gv schema.GroupVersion) bool { return gv.Group == group }) &&
		!slices.ContainsFunc(c.Kinds, func(s Served) bool { return s.Versions[0].Group == group && isAlias(kind, s.aliases...) })
}

func isAlias(typed string, aliases ...string) bool {
	return slices.ContainsFunc(aliases, func(alias string) bool { return strings.EqualFold(alias, typed) })
}

// unknownKind says what is served instead.
func (c *Client) unknownKind(ctx context.Context, gv schema.GroupVersion, kind string, siblings []metav1.APIResource) error {
	var elsewhere, groupVersions, kinds []string
	catalog, _ := c.Discover(ctx) // Without it the message is only less helpful.
	for _, served := range catalog.Kinds {
		for _, r := range served.Versions {
			groupVersions = append(groupVersions, r.GroupVersion().String())
			if isAlias(kind, served.aliases...) {
				elsewhere = append(elsewhere, r.GroupVersion().String())
			}
		}
	}
	for _, r := range siblings {
		kinds = append(kinds, r.Kind)
	}
	hint := "it has " + words.Nearest(kind, kinds)
	if len(elsewhere) > 0 {
		hint = "it is served in " + words.List(elsewhere)
	} else if len(siblings) == 0 {
		hint = "install its CRD, or use one of " + words.Nearest(gv.String(), groupVersions)
	}
	return Failf(v1alpha1.ReasonUnknownKind, "the API server has no kind %s in %s; %s", kind, gv, hint)
}

// Discover reads the whole catalog in two requests. A broken API group is no error; it is listed as unavailable.
func (c *Client) Discover(ctx context.Context) (Catalog, error) {
	var catalog Catalog
	for _, root := range []string{"/api", "/apis"} {
		body, err := c.do(ctx, request{method: http.MethodGet, root: root, accept: acceptDiscovery})
		if err != nil {
			return Catalog{}, err
		}
		list, err := unmarshal[discoveryv2.APIGroupDiscoveryList](body)
		if err != nil || len(list.Items) == 0 {
			return Catalog{}, errUndecodable
		}
		for _, group := range list.Items {
			catalog.add(group)
		}
	}
	return catalog, nil
}

func (c *Catalog) add(group discoveryv2.APIGroupDiscovery) {
	index := map[string]int{}
	for _, version := range group.Versions {
		gv := schema.GroupVersion{Group: group.Name, Version: version.Version}
		if version.Freshness == discoveryv2.DiscoveryFreshnessStale {
			c.Unavailable = append(c.Unavailable, gv)
			continue
		}
		for _, r := range version.Resources {
			if r.ResponseKind == nil || r.ResponseKind.Kind == "" {
				continue
			}
			resource := Resource{gv.WithResource(r.Resource), r.ResponseKind.Kind, r.Scope == discoveryv2.ScopeNamespace, aggregated(gv.Group, r.Verbs)}
			if i, known := index[r.Resource]; known {
				c.Kinds[i].Versions = append(c.Kinds[i].Versions, resource)
				continue
			}
			verbs := r.Verbs
			if slices.Equal(verbs, endingCRDVerbs) { // Its objects can still be patched, which is how they are freed.
				verbs = append(slices.Clip(verbs), "patch")
			}
			index[r.Resource] = len(c.Kinds)
			c.Kinds = append(c.Kinds, NewServed([]Resource{resource}, verbs, r.SingularResource, r.ShortNames...))
		}
	}
}
