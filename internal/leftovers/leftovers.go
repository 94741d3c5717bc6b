// Package leftovers finds what an uninstalled operator left under its domain.
package leftovers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
)

// Role says why an object is the operator's as a whole. It is empty for one that only bears its marks.
type Role string

// The roles.
const (
	Definition Role = "crd"
	Instance   Role = "object"
	Webhooks   Role = "webhooks"
	APIService Role = "apiservice"
)

// Trace is an object that is the operator's, or bears its marks.
type Trace struct {
	inventory.Item
	Role Role
	// Finalizers and Fields are the marks. Fields has labels, annotations and taints.
	Finalizers []string
	Fields     []kube.Field
	// Foreign are the webhooks of other domains in a configuration, or the finalizers of other domains on an instance.
	Foreign []string
	servers []Server
}

// Places names all that is the operator's about the object.
func (t Trace) Places() []string {
	var places []string
	if t.Role != "" {
		places = append(places, string(t.Role))
	}
	for _, name := range t.Finalizers {
		places = append(places, "finalizer:"+name)
	}
	for _, f := range t.Fields {
		places = append(places, f.String())
	}
	return places
}

// Report is all that was found under a domain.
type Report struct {
	Domain string
	Traces []Trace
	// Dependents belong to no kind of the domain, but all of their owners do.
	Dependents []v1alpha1.ObjectReference
	Servers    []Server
	Gaps       []inventory.Gap
	// ServersUnseen is true when a kind that can name a server could not be listed.
	ServersUnseen bool
}

// CheckDomain refuses what is no operator's domain.
func CheckDomain(domain string) error {
	switch own := v1alpha1.GroupVersion.Group; {
	case len(validation.IsDNS1123Subdomain(domain)) > 0 || !strings.Contains(domain, "."):
		return fmt.Errorf("%q is not a domain such as mill.example.com", domain)
	case pattern.OfKubernetes(domain):
		return fmt.Errorf("%s is Kubernetes' own domain; name what is to go with kubectl excise finalizers, fields or delete", domain)
	case pattern.Under(domain, own) || pattern.Under(own, domain):
		return fmt.Errorf("%s is Excise's own domain; uninstall it with helm", domain)
	}
	return nil
}

// Find searches every kind, in every namespace.
func Find(ctx context.Context, client *kube.Client, domain string) (*Report, error) {
	reader := inventory.NewInteractive(client)
	look, err := reader.Look(ctx, inventory.Search{Detail: detail, Keep: func(c inventory.Item) bool {
		if c.Resource.IsEvent() || c.Resource.Group == v1alpha1.GroupVersion.Group {
			return false
		}
		t := traceOf(domain, c)
		return len(t.Places()) > 0 || len(t.servers) > 0 || ownedUnder(domain, c.Object)
	}})
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	report := &Report{Domain: domain, Gaps: look.Gaps}
	var served []Trace
	for _, c := range look.Items {
		t := traceOf(domain, c)
		if t.Role == "" && ownedUnder(domain, c.Object) {
			report.Dependents = append(report.Dependents, c.Ref())
		}
		if t.Role == Definition { // CRDs are large, so only these are read in full.
			if t.servers, err = converter(ctx, client, c); err != nil {
				report.ServersUnseen = true
			}
		}
		if len(t.servers) > 0 {
			served = append(served, t)
		}
		if len(t.Places()) > 0 {
			report.Traces = append(report.Traces, t)
		}
	}
	for _, r := range []kube.Resource{kube.ValidatingWebhooks, kube.MutatingWebhooks, kube.APIServices, kube.CRDs} {
		report.ServersUnseen = report.ServersUnseen || slices.ContainsFunc(look.Gaps, func(gap inventory.Gap) bool { return gap.IsOf(r) })
	}
	report.askAfterServers(ctx, diagnose.NewInteractive(reader), served)
	return report, nil
}

func detail(r kube.Resource) kube.Detail {
	whole := r.Is(kube.Namespaces) || r.Is(kube.APIServices) || isWebhooks(r)
	return kube.FieldDetail(r, true, false).With(kube.Detail{Full: whole, Body: whole})
}

func isWebhooks(r kube.Resource) bool {
	return r.Is(kube.ValidatingWebhooks) || r.Is(kube.MutatingWebhooks)
}

func traceOf(domain string, c inventory.Item) Trace {
	t, r, o := Trace{Item: c}, *c.Resource, c.Object
	var foreign []string
	for _, name := range kube.AllFinalizers(r, o) {
		if !pattern.Under(domain, name) {
			foreign = append(foreign, name)
		} else if !slices.Contains(t.Finalizers, name) {
			t.Finalizers = append(t.Finalizers, name)
		}
	}
	for _, f := range slices.Concat(o.Fields(), o.Shape.Applied) {
		isMark := f.Type == kube.LabelField || f.Type == kube.AnnotationField || f.Type == kube.TaintField
		if isMark && pattern.Under(domain, f.Name) && !slices.Contains(t.Fields, f) {
			t.Fields = append(t.Fields, f)
		}
	}
	// The name of a CRD or an APIService is a plural or a version, and then its group.
	_, group, _ := strings.Cut(o.Name, ".")
	switch {
	case pattern.Under(domain, r.Group):
		t.Role, t.Foreign = Instance, slices.DeleteFunc(foreign, finalizers.OfKubernetes)
	case r.Is(kube.CRDs) && pattern.Under(domain, group):
		t.Role = Definition
	case r.Is(kube.APIServices) && pattern.Under(domain, group):
		t.readAPIService()
	case isWebhooks(r):
		t.readWebhooks(domain)
	}
	return t
}

func ownedUnder(domain string, o *kube.Object) bool {
	for _, ref := range o.Owners {
		if !pattern.Under(domain, schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group) {
			return false
		}
	}
	return len(o.Owners) > 0
}
