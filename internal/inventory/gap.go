package inventory

import (
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/lists"
	"excise.dev/excise/internal/words"
)

// GapClass says why something could not be seen, and so whether to look again.
type GapClass int

// The classes of gap.
const (
	// Failed is a list that may well work the next time.
	Failed GapClass = iota
	// Forbidden is a kind that the account may not list.
	Forbidden
	// DeadAPI is a kind that nobody can list until its server, conversion webhook or storage is mended.
	DeadAPI
	// TooLarge is a kind whose objects there is no room for.
	TooLarge
)

// Gap is a part of the cluster that could not be seen.
type Gap struct {
	Class GapClass
	Cause *kube.Failure
	// Name is resource.group or, for an API whose kinds are unknown, its group and version.
	Name string
	// Versions are those of the kind, if it is known.
	Versions []kube.Resource
	// Elsewhere is true if only a list of all namespaces failed, and none of a single one.
	Elsewhere bool
	// Aggregated names the APIService, when that was seen to be unavailable.
	Aggregated string
}

// IsOf reports whether the gap is that of a kind.
func (g Gap) IsOf(r kube.Resource) bool { return len(g.Versions) > 0 && g.Versions[0].Is(r) }

// ClassOf says what a failed read means.
func ClassOf(err error) GapClass {
	switch kube.FailureOf(err).Reason {
	case v1alpha1.ReasonForbidden, v1alpha1.ReasonNotAllowed:
		return Forbidden
	case v1alpha1.ReasonTooLarge:
		return TooLarge
	case v1alpha1.ReasonAPIUnavailable:
		return Failed
	default:
		return DeadAPI
	}
}

// IsForbidden reports whether a read failed for want of a right.
func IsForbidden(err error) bool { return err != nil && ClassOf(err) == Forbidden }

// GapOf returns the gap that a failure leaves which concerns no one kind.
func GapOf(err error) Gap { return Gap{Class: ClassOf(err), Cause: kube.FailureOf(err)} }

// GapIn returns the gap that a failure leaves in a kind, which is given by its versions.
func GapIn(err error, versions ...kube.Resource) Gap {
	return Gap{Class: ClassOf(err), Cause: kube.FailureOf(err), Name: versions[0].GroupResource().String(), Versions: versions}
}

func (r *Reader) gapFor(ctx context.Context, versions []kube.Resource, err error) Gap {
	gap := GapOf(err)
	if slices.ContainsFunc(gap.Cause.Blockers, func(b v1alpha1.Blocker) bool { return b.Kind == kube.APIServices.Kind }) {
		gap = r.unavailable(ctx, versions[0].GroupVersion())
		if gap.Aggregated == "" && !versions[0].Aggregated {
			gap.Class = Failed
		}
	}
	gap.Name, gap.Versions = versions[0].GroupResource().String(), versions
	return gap
}

// Unseen says what could not be listed, and why. With short, the kinds that the account may not list share a line.
func Unseen(gaps []Gap, short bool) []string {
	var lines, forbidden []string
	for _, gap := range gaps {
		if short && len(gap.Versions) > 0 && gap.Class == Forbidden {
			forbidden = append(forbidden, gap.Name)
		} else {
			lines = append(lines, gap.Cause.Message)
		}
	}
	lines = lists.Set(lines)
	if len(forbidden) > 0 {
		lines = append(lines, "your account may not list "+words.List(lists.Set(forbidden)))
	}
	return lines
}

// apiService is the part of an APIService that tells an aggregated API from a built-in one.
type apiService struct {
	Spec struct {
		Service *admissionv1.ServiceReference `json:"service"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (r *Reader) unavailable(ctx context.Context, gv schema.GroupVersion) Gap {
	name := kube.APIServiceName(gv)
	gap, message := Gap{Class: DeadAPI, Name: gv.String()}, "unavailable"
	service, err := Get[apiService](ctx, r, kube.APIServices, types.NamespacedName{Name: name})
	if err == nil && service.Spec.Service != nil {
		for _, condition := range service.Status.Conditions {
			if condition.Type == "Available" && condition.Status != metav1.ConditionTrue {
				gap.Aggregated = name
				message += " (" + condition.Reason + ", Service " + service.Spec.Service.Namespace + "/" + service.Spec.Service.Name + ")"
			}
		}
	}
	f := kube.Finding{Kind: kube.APIServices.Kind, Name: name, Problem: message + ", so no namespace can finish",
		Cure: "restore its server or, if that is gone for good", Command: "kubectl delete apiservice " + name}
	gap.Cause = kube.Failf(v1alpha1.ReasonAPIUnavailable, "APIService %s is %s", name, f.Message()).Because(f)
	return gap
}
