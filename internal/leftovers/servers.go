package leftovers

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
)

// Server is what stands behind one of the domain's webhooks or APIServices.
type Server struct {
	For v1alpha1.ObjectReference
	// Service is zero for a webhook that is called at a URL.
	Service types.NamespacedName
	Backing diagnose.Backing
}

func (s Server) String() string {
	if s.Service.Name == "" {
		return s.For.String() + " is called at a URL, which was not tried"
	}
	return "Service " + s.Service.String() + ", behind " + s.For.String() + ", " + string(s.Backing)
}

// Alive returns why the operator may still be running, or "" if nothing that was seen says so.
func (r *Report) Alive() string {
	for _, backing := range []diagnose.Backing{diagnose.BackingReady, diagnose.BackingUnknown} {
		if i := slices.IndexFunc(r.Servers, func(s Server) bool { return s.Backing == backing }); i >= 0 {
			return r.Servers[i].String()
		}
	}
	if r.ServersUnseen {
		return "not all webhook configurations, APIServices and CRDs could be read"
	}
	return ""
}

func (r *Report) askAfterServers(ctx context.Context, d *diagnose.Diagnoser, served []Trace) {
	for _, t := range served {
		for _, s := range t.servers {
			if slices.ContainsFunc(r.Servers, func(known Server) bool { return known.Service == s.Service }) {
				continue
			}
			if s.For = t.Ref(); s.Service.Name != "" {
				s.Backing = d.Backing(ctx, s.Service)
			}
			r.Servers = append(r.Servers, s)
		}
	}
}

// readWebhooks goes by the names of the webhooks, not by their rules: a policy engine's webhook can cover the
// domain's kinds without being the operator's. But one that covers nothing else may be, under a name such as
// kubebuilder's vwheel.kb.io, so its server counts as a sign of life.
func (t *Trace) readWebhooks(domain string) {
	// The fields that are read here are the same in both kinds of configuration.
	configuration, err := kube.BodyAs[admissionv1.ValidatingWebhookConfiguration](t.Object)
	if err != nil {
		return
	}
	for _, hook := range configuration.Webhooks {
		var server Server
		if service := hook.ClientConfig.Service; service != nil {
			server.Service = types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
		}
		if pattern.Under(domain, hook.Name) {
			t.Role, t.servers = Webhooks, append(t.servers, server)
		} else if t.Foreign = append(t.Foreign, hook.Name); coversOnly(domain, hook.Rules) {
			t.servers = append(t.servers, server)
		}
	}
}

func coversOnly(domain string, rules []admissionv1.RuleWithOperations) bool {
	return len(rules) > 0 && !slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return !pattern.Under(domain, group) })
	})
}

// readAPIService passes over one without a Service, which the API server keeps for a CRD and removes with it.
func (t *Trace) readAPIService() {
	service, err := kube.BodyAs[struct {
		Spec struct {
			Service *admissionv1.ServiceReference `json:"service"`
		} `json:"spec"`
	}](t.Object)
	if err == nil && service.Spec.Service != nil {
		t.Role = APIService
		t.servers = []Server{{Service: types.NamespacedName{Namespace: service.Spec.Service.Namespace, Name: service.Spec.Service.Name}}}
	}
}

// converter returns the server of a CRD's conversion webhook, if it has one.
func converter(ctx context.Context, client *kube.Client, c inventory.Item) ([]Server, error) {
	crd, err := kube.GetAs[apiextensionsv1.CustomResourceDefinition](ctx, client, kube.CRDs, c.Object.Key())
	if err != nil {
		return nil, err
	}
	conversion := crd.Spec.Conversion
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return nil, nil
	}
	var server Server
	if service := conversion.Webhook.ClientConfig.Service; service != nil {
		server.Service = types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
	}
	return []Server{server}, nil
}
