package controllers

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"excise.dev/excise/api/v1alpha1"
)

// registerBackupExpirer deletes RemovalBackups when they expire. The garbage collector then deletes their Secrets, so
// this needs neither the removal, nor its account, nor any right on Secrets.
func registerBackupExpirer(mgr manager.Manager) error {
	expire := func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
		backup := &v1alpha1.RemovalBackup{}
		err := mgr.GetClient().Get(ctx, req.NamespacedName, backup)
		left := time.Until(backup.Expires.Time)
		if err != nil || left > 0 || backup.DeletionTimestamp != nil {
			return reconcile.Result{RequeueAfter: max(left, 0)}, client.IgnoreNotFound(err)
		}
		logr.FromContextOrDiscard(ctx).Info("Deleting the backup after its ttl")
		return reconcile.Result{}, client.IgnoreNotFound(deleteVersion(ctx, mgr.GetClient(), backup))
	}
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.RemovalBackup{}).Complete(reconcile.Func(expire))
}

// deleteVersion deletes an object only as it was read, since a later write may have moved its expiry.
func deleteVersion(ctx context.Context, c client.Client, o client.Object) error {
	return c.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())})
}
