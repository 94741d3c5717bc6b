// Package identity decides which ServiceAccount a removal runs as, and whether it may run at all.
package identity

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Resolver holds the operator's settings for identity.
type Resolver struct {
	// Cache and Live read as the operator's own account.
	Cache, Live client.Reader
	// Namespace is the operator's own.
	Namespace string
	// Admin and Editor name the default accounts. An empty name turns one off.
	Admin, Editor string
	// Policy names the admission policy and its binding, without which nothing runs if RequirePolicy is set.
	Policy        string
	RequirePolicy bool
}

// Account returns the account that a removal would run as, whether or not it exists.
func (r *Resolver) Account(removal v1alpha1.Removal) kube.Account {
	switch name := removal.GetCommonSpec().ServiceAccountName; {
	case name != "":
		return kube.Account{Namespace: removal.GetNamespace(), Name: name}
	case removal.GetNamespace() == r.Namespace:
		return kube.Account{Namespace: r.Namespace, Name: r.Admin}
	default:
		return kube.Account{Namespace: r.Namespace, Name: r.Editor, ConfinedTo: removal.GetNamespace()}
	}
}

// Resolve returns the account that a removal may run as now, given what Admit said of it.
func (r *Resolver) Resolve(ctx context.Context, removal v1alpha1.Removal, admission *v1alpha1.Admission) (kube.Account, error) {
	if err := r.checkAdmission(ctx, admission); err != nil {
		return kube.Account{}, err
	}
	account := r.Account(removal)
	if account.Name == "" {
		return kube.Account{}, kube.Failf(v1alpha1.ReasonNotAllowed,
			"this installation has no default account for namespace %s; set serviceAccountName", removal.GetNamespace())
	}
	// The server lets a deleted account be impersonated for as long as a binding to its name remains.
	key, found := client.ObjectKey{Namespace: account.Namespace, Name: account.Name}, ServiceAccount()
	err := r.Cache.Get(ctx, key, found)
	if apierrors.IsNotFound(err) {
		err = r.Live.Get(ctx, key, found)
	}
	if apierrors.IsNotFound(err) {
		return kube.Account{}, kube.Failf(v1alpha1.ReasonServiceAccountNotFound,
			"%s does not exist; create it, or correct serviceAccountName", account)
	}
	return account, err
}

// ServiceAccount returns an empty object to read a ServiceAccount's metadata into.
func ServiceAccount() *metav1.PartialObjectMetadata {
	o := &metav1.PartialObjectMetadata{}
	o.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ServiceAccount"))
	return o
}
