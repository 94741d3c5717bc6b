package kube

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"excise.dev/excise/api/v1alpha1"
)

func TestLookupTakesNamesAsKubectlDoes(t *testing.T) {
	serve := func(group, plural string, versions []string, aliases ...string) Served {
		var served Served
		for _, version := range versions {
			gv := schema.GroupVersion{Group: group, Version: version}
			served.Versions = append(served.Versions, Resource{GroupVersionResource: gv.WithResource(plural), Kind: aliases[0]})
		}
		return NewServed(served.Versions, nil, aliases[2], aliases[3:]...)
	}
	catalog := Catalog{Unavailable: []schema.GroupVersion{{Group: "metrics.k8s.io", Version: "v1beta1"}}, Kinds: []Served{
		serve("", "pods", []string{"v1"}, "Pod", "pods", "pod", "po"),
		serve("", "services", []string{"v1"}, "Service", "services", "service", "svc"),
		serve("serving.example.com", "services", []string{"v2", "v1"}, "Service", "services", "", "ksvc"),
		serve("river.example.com", "pos", []string{"v1"}, "Po", "pos", "po"),
	}}
	for typed, want := range map[string]string{
		"pods": "/v1, Resource=pods", "POD": "/v1, Resource=pods", "pods.v1.": "/v1, Resource=pods", "svc": "/v1, Resource=services",
		"service": "/v1, Resource=services", "po": "river.example.com/v1, Resource=pos",
		"Service.serving.example.com": "serving.example.com/v2, Resource=services",
		"ksvc.v1.serving.example.com": "serving.example.com/v1, Resource=services",
	} {
		if served, err := catalog.Lookup(typed); err != nil || served.Versions[0].String() != want {
			t.Errorf("%s is %v, %v; want %s", typed, served.Versions, err, want)
		}
	}
	for typed, want := range map[string]v1alpha1.Reason{
		"": v1alpha1.ReasonUnknownKind, "pods.apps": v1alpha1.ReasonUnknownKind, "services.v3.serving.example.com": v1alpha1.ReasonUnknownKind,
		"services.serving": v1alpha1.ReasonUnknownKind, "podlists": v1alpha1.ReasonUnknownKind,
		"pods.metrics.k8s.io": v1alpha1.ReasonAPIUnavailable,
	} {
		if _, err := catalog.Lookup(typed); !Failed(err, want) {
			t.Errorf("%q gives %v; want %s", typed, err, want)
		}
	}
}
