package controllers

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/status"
)

func recordsOf(removal v1alpha1.Removal) (client.InNamespace, client.MatchingLabels) {
	return client.InNamespace(removal.GetNamespace()), client.MatchingLabels{v1alpha1.RemovalUIDLabel: string(removal.GetUID())}
}

// readRecords returns the RemovalRecords of a run that another process began.
func (r *reconciler) readRecords(ctx context.Context, state *runState, removal v1alpha1.Removal, stored *v1alpha1.RemovalStatus) ([]v1alpha1.RemovalRecord, error) {
	if len(stored.Run.Records) == 0 || removal.GetCommonSpec().DryRun {
		return nil, nil
	}
	var list v1alpha1.RemovalRecordList
	namespace, labels := recordsOf(removal)
	if err := r.live.List(ctx, &list, namespace, labels); err != nil {
		return nil, fmt.Errorf("reading the RemovalRecords: %v", err) //nolint:errorlint // A 404 here is not the removal's.
	}
	state.records = map[string]string{}
	for _, record := range list.Items {
		state.records[record.Name] = record.ResourceVersion
	}
	return list.Items, nil
}

// writeRecords stores the pages that have changed, after deleting those of any earlier run.
func (r *reconciler) writeRecords(ctx context.Context, state *runState, removal v1alpha1.Removal) error {
	if before := removal.GetStatus().Run; state.records == nil && (len(state.status.Run.Records) > 0 || (before != nil && len(before.Records) > 0)) {
		namespace, labels := recordsOf(removal)
		if err := r.client.DeleteAllOf(ctx, &v1alpha1.RemovalRecord{}, namespace, labels); err != nil {
			return err
		}
		state.records = map[string]string{}
	}
	for record := range status.Records(removal, r.kind, state.status, state.unstored) {
		if err := r.writeRecord(ctx, &record, state.records[record.Name]); err != nil {
			return err
		}
		state.records[record.Name] = record.ResourceVersion
	}
	return nil
}

// writeRecord replaces whatever is there, also if someone else has changed or deleted it.
func (r *reconciler) writeRecord(ctx context.Context, record *v1alpha1.RemovalRecord, version string) (err error) {
	owner := client.FieldOwner(kube.FieldManager)
	if record.ResourceVersion = version; version == "" {
		err = r.client.Create(ctx, record, owner)
	} else {
		err = r.client.Update(ctx, record, owner)
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return err
	}
	var there v1alpha1.RemovalRecord
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(record), &there); client.IgnoreNotFound(err) != nil {
		return err
	}
	if record.ResourceVersion = there.ResourceVersion; there.ResourceVersion == "" {
		return r.client.Create(ctx, record, owner)
	}
	return r.client.Update(ctx, record, owner)
}
