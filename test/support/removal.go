package support

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

// Kinds are the kinds of removal.
var Kinds = []string{"FinalizerRemoval", "SecretKeyRemoval", "ResourceRemoval", "FieldRemoval"}

// Removal is a removal that a test made.
type Removal struct{ Object }

// Status is a removal's status, with shorthands.
type Status struct{ v1alpha1.RemovalStatus }

// Manifest returns a removal as YAML, given the inside of its spec.
func Manifest(kind, namespace, name, spec string) string {
	return untab(fmt.Sprintf("apiVersion: cleanup.excise.dev/v1alpha1\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", kind, name, namespace, spec))
}

// NewRemoval makes a removal, given the inside of its spec, and deletes it after the test.
func NewRemoval(kind, namespace, spec string, args ...any) Removal {
	GinkgoHelper()
	return Track(Create(namespace, "%s", Manifest(kind, namespace, Unique("r"), fmt.Sprintf(spec, args...))))
}

// Track treats an object as a removal, and deletes it after the test.
func Track(o Object) Removal {
	GinkgoHelper()
	o.Object = o.Now().Object
	DeferCleanup(func() { Expect(client.IgnoreNotFound(Admin.Delete(Ctx, o.DeepCopy()))).To(Succeed()) })
	return Removal{o}
}

// RemoveFinalizers makes a FinalizerRemoval.
func RemoveFinalizers(namespace, spec string, args ...any) Removal {
	GinkgoHelper()
	return NewRemoval("FinalizerRemoval", namespace, spec, args...)
}

// RemoveKeys makes a SecretKeyRemoval.
func RemoveKeys(namespace, spec string, args ...any) Removal {
	GinkgoHelper()
	return NewRemoval("SecretKeyRemoval", namespace, spec, args...)
}

// RemoveResources makes a ResourceRemoval.
func RemoveResources(namespace, spec string, args ...any) Removal {
	GinkgoHelper()
	return NewRemoval("ResourceRemoval", namespace, spec, args...)
}

// RemoveFields makes a FieldRemoval.
func RemoveFields(namespace, spec string, args ...any) Removal {
	GinkgoHelper()
	return NewRemoval("FieldRemoval", namespace, spec, args...)
}

// StatusOf decodes a removal's status.
func StatusOf(o *unstructured.Unstructured) Status {
	GinkgoHelper()
	var typed v1alpha1.ResourceRemoval // The status is the same in every kind.
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed)).To(Succeed())
	return Status{typed.Status}
}

// Status reads the status.
func (r Removal) Status() Status {
	GinkgoHelper()
	return StatusOf(r.Now())
}

// Edit patches the inside of the spec.
func (r Removal) Edit(spec string, args ...any) Removal {
	GinkgoHelper()
	r.Patch("{spec: {%s}}", fmt.Sprintf(spec, args...))
	return r
}

// Until waits for a status of the current generation that passes a check.
func (r Removal) Until(check func(Status) bool) Status {
	GinkgoHelper()
	var status Status
	Eventually(func() bool {
		now := r.Now()
		status = StatusOf(now)
		return status.ObservedGeneration == now.GetGeneration() && check(status)
	}).Should(BeTrue(), func() string { return "the status of " + r.GetName() + " is:\n" + status.String() })
	return status
}

// Ready waits for Ready=True with a reason.
func (r Removal) Ready(reason string) Status {
	GinkgoHelper()
	return r.Until(func(s Status) bool { return s.Is("Ready") && s.Reason() == reason })
}

// Stalled waits for Stalled=True with a reason.
func (r Removal) Stalled(reason string) Status {
	GinkgoHelper()
	return r.Until(func(s Status) bool { return s.Is("Stalled") && s.Reason() == reason })
}

// Reconciling waits for Reconciling=True with a reason on Ready.
func (r Removal) Reconciling(reason string) Status {
	GinkgoHelper()
	return r.Until(func(s Status) bool { return s.Is("Reconciling") && s.Reason() == reason })
}

// Counts waits for a summary.
func (r Removal) Counts(changed, unchanged, pending, blocked int64) Status {
	GinkgoHelper()
	want := v1alpha1.Summary{Matched: changed + unchanged + pending + blocked, Changed: changed, Unchanged: unchanged, Pending: pending, Blocked: blocked}
	return r.Until(func(s Status) bool { return s.Summary != nil && *s.Summary == want })
}

// Is reports whether a condition is true.
func (s Status) Is(condition string) bool { return meta.IsStatusConditionTrue(s.Conditions, condition) }

// Reason is that of Ready.
func (s Status) Reason() string {
	if ready := meta.FindStatusCondition(s.Conditions, "Ready"); ready != nil {
		return ready.Reason
	}
	return ""
}

// Message is that of Ready.
func (s Status) Message() string { return meta.FindStatusCondition(s.Conditions, "Ready").Message }

// Only returns the one result.
func (s Status) Only() v1alpha1.Result {
	GinkgoHelper()
	Expect(s.Results).To(HaveLen(1))
	return s.Results[0]
}

// Of returns the first result for an object of this name, or a blank one.
func (s Status) Of(name string) v1alpha1.Result {
	for _, result := range s.Results {
		if result.Target.Name == name {
			return result
		}
	}
	return v1alpha1.Result{}
}

// Outcomes returns the outcome for each name.
func (s Status) Outcomes() map[string]string {
	outcomes := map[string]string{}
	for _, result := range s.Results {
		outcomes[result.Target.Name] = string(result.Outcome)
	}
	return outcomes
}

func (s Status) String() string {
	shown := s.DeepCopy()
	shown.Results = shown.Results[:min(len(shown.Results), 6)]
	if shown.Run != nil {
		shown.Run.Plan = nil
	}
	text, _ := yaml.Marshal(shown)
	return string(text)
}

// Blockers returns each blocker of a result as "Kind name: message".
func Blockers(result v1alpha1.Result) []string {
	var all []string
	for _, b := range result.Blockers {
		all = append(all, b.Kind+" "+b.Name+": "+b.Message)
	}
	return all
}
