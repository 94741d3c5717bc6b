package controllers

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"excise.dev/excise/api/v1alpha1"
)

// backupExpirer deletes RemovalBackups when they expire. The garbage collector then deletes their Secrets, so this
// needs neither the removal, nor its account, nor any right on Secrets.
type backupExpirer struct {
	client client.Client
}

func registerBackupExpirer(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.RemovalBackup{}).
		Complete(reconcile.AsReconciler(mgr.GetClient(), &backupExpirer{client: mgr.GetClient()}))
}

// Reconcile deletes the version that it saw, as a run that is still going on moves the expiry.
func (e *backupExpirer) Reconcile(ctx context.Context, backup *v1alpha1.RemovalBackup) (reconcile.Result, error) {
	if left := time.Until(backup.Expires.Time); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if backup.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	err := e.client.Delete(ctx, backup, client.PropagationPolicy(metav1.DeletePropagationBackground),
		client.Preconditions{UID: &backup.UID, ResourceVersion: &backup.ResourceVersion})
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("deleting the backup after its ttl: %w", err)
	}
	logr.FromContextOrDiscard(ctx).Info("Deleted the backup after its ttl")
	return reconcile.Result{}, nil
}
