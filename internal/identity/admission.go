package identity

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/status"
)

const (
	// installWindow bounds the time from the operator's ServiceAccount to the binding, and pairWindow that between the
	// policy and its binding, where one apply has made them all.
	installWindow = 10 * time.Second
	pairWindow    = time.Second
)

// enforcement is a policy and a binding that denies with it.
type enforcement struct {
	policy  admissionv1.ValidatingAdmissionPolicy
	binding admissionv1.ValidatingAdmissionPolicyBinding
}

func (r *Resolver) enforcement(ctx context.Context, reader client.Reader) (*enforcement, error) {
	unenforced := func(kind, problem string) error {
		return kube.Failf(v1alpha1.ReasonNotAllowed,
			"%s %s %s, so nothing checks who writes removals and Excise does no work; install the chart again", kind, r.Policy, problem)
	}
	e, key := &enforcement{}, client.ObjectKey{Name: r.Policy}
	kind, err := kube.Policies.Kind, reader.Get(ctx, key, &e.policy)
	if err == nil {
		kind, err = kube.PolicyBindings.Kind, reader.Get(ctx, key, &e.binding)
	}
	if apierrors.IsNotFound(err) {
		return nil, unenforced(kind, "is missing")
	} else if err != nil {
		return nil, err
	}
	if e.binding.Spec.PolicyName != r.Policy || !slices.Contains(e.binding.Spec.ValidationActions, admissionv1.Deny) {
		return nil, unenforced(kube.PolicyBindings.Kind, "does not deny with the policy")
	}
	return e, nil
}

// id changes whenever there may have been a time without the check. An upgrade leaves the binding's spec as it is.
func (e *enforcement) id() string {
	if e == nil {
		return ""
	}
	return fmt.Sprintf("%s/%s/%d", e.policy.UID, e.binding.UID, e.binding.Generation)
}

// covers reports whether a removal has been under this enforcement for all its life.
func (e *enforcement) covers(removal metav1.Object) bool {
	if e == nil {
		return false
	}
	bound := e.binding.CreationTimestamp.Time
	for _, entry := range e.binding.ManagedFields {
		if e.binding.Generation > 1 && entry.Time != nil && entry.Time.After(bound) {
			bound = entry.Time.Time
		}
	}
	return follows(removal, &e.policy, e.policy.CreationTimestamp.Time) && follows(removal, &e.binding, bound)
}

// follows reports whether a removal was created after another object was written. Of what the server records, its
// author can forge all but the creationTimestamp; within one second the resourceVersions decide.
func follows(removal, other metav1.Object, written time.Time) bool {
	created := removal.GetCreationTimestamp().Time
	return created.After(written) || (created.Equal(written) && !kube.Older(removal.GetResourceVersion(), other.GetResourceVersion()))
}

// cameWith reports whether a removal was applied together with the chart. Helm creates kinds that it does not know
// in alphabetical order, and so a removal before the policy.
func (r *Resolver) cameWith(ctx context.Context, e *enforcement, removal metav1.Object) bool {
	own := ServiceAccount()
	if e == nil || e.binding.Generation > 1 || r.Cache.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Policy}, own) != nil {
		return false
	}
	bound := e.binding.CreationTimestamp.Time
	return follows(removal, own, own.CreationTimestamp.Time) && bound.Sub(own.CreationTimestamp.Time) <= installWindow &&
		bound.Sub(e.policy.CreationTimestamp.Time).Abs() <= pairWindow
}

// Admit works out whether the policy checked a removal's present spec, from the last status that the operator gave it.
// It returns nil where there is nothing to remember: the spec was checked, and the removal is no older than the binding.
func (r *Resolver) Admit(ctx context.Context, removal v1alpha1.Removal, last *v1alpha1.RemovalStatus) (*v1alpha1.Admission, error) {
	if !r.RequirePolicy {
		return nil, nil
	}
	before, stamped := storedAdmission(removal, last)
	edited := before.Generation != removal.GetGeneration()
	e, err := r.enforcement(ctx, r.Cache)
	if e == nil && edited { // The cache may not have caught up with an apply that has both.
		e, err = r.enforcement(ctx, r.Live)
	}
	if err != nil && !kube.Failed(err, v1alpha1.ReasonNotAllowed) {
		return nil, err
	}
	if !stamped && ((e.covers(removal) && e.binding.Generation <= 1) || (e == nil && !edited)) {
		return nil, nil
	}
	edit, err := status.EditSince(removal, last)
	if err != nil {
		return nil, err
	}
	now := v1alpha1.Admission{Generation: removal.GetGeneration(), Policy: e.id()}
	installedTogether := r.cameWith(ctx, e, removal)
	wasChecked := before.Checked || (last.Admission == nil && e.covers(removal)) || installedTogether
	editChecked := e != nil && (before.Policy == now.Policy || e.covers(removal) || installedTogether)
	switch {
	case edit == status.EditNewRun || edit == status.EditTuned:
		now.Checked = editChecked
	case !edited || (edit == status.EditNone && removal.GetCommonSpec().Suspend): // To stop a removal needs no check.
		now.Checked = wasChecked
	default: // Whoever resumes removals, perhaps all at once, has not reviewed them.
		now.Checked = wasChecked && editChecked
	}
	return &now, nil
}

// storedAdmission returns what a status says of the check, and whether it says anything special.
func storedAdmission(removal v1alpha1.Removal, last *v1alpha1.RemovalStatus) (v1alpha1.Admission, bool) {
	switch {
	case last.Run == nil || last.Run.RemovalUID != removal.GetUID():
		return v1alpha1.Admission{}, false
	case last.Admission != nil:
		return *last.Admission, true
	}
	// Releases without status.admission left these words on a removal that waited for the policy.
	waited := strings.Contains(status.Ready(last).Message, "review the removals written meanwhile")
	return v1alpha1.Admission{Generation: last.ObservedGeneration, Checked: !waited}, waited
}

// checkAdmission returns why a removal may not run for want of the policy's check.
func (r *Resolver) checkAdmission(ctx context.Context, admission *v1alpha1.Admission) error {
	if !r.RequirePolicy {
		return nil
	}
	if _, err := r.enforcement(ctx, r.Cache); err != nil || admission == nil || admission.Checked {
		return err
	}
	return kube.Failf(v1alpha1.ReasonNotAllowed, "its spec may have been written while %s %s was not in force, so nobody has checked "+
		"its author; review it, then have someone who is entitled to it edit its spec, such as its timeout, or create it again",
		kube.Policies.Kind, r.Policy)
}
