package controllers

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/status"
)

// recordsAtOnce is how many pages of one run are written side by side. No object is changed until they are stored.
const recordsAtOnce = 4

func recordsOf(removal v1alpha1.Removal) (client.InNamespace, client.MatchingLabels) {
	return client.InNamespace(removal.GetNamespace()), client.MatchingLabels{v1alpha1.RemovalUIDLabel: string(removal.GetUID())}
}

// readRecords returns the RemovalRecords of a run that another process began.
func (r *reconciler) readRecords(ctx context.Context, state *runState, removal v1alpha1.Removal) ([]v1alpha1.RemovalRecord, error) {
	if len(state.status.Run.Records) == 0 || removal.GetCommonSpec().DryRun {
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
	before := removal.GetStatus().Run
	if state.records == nil && (len(state.status.Run.Records) > 0 || (before != nil && len(before.Records) > 0)) {
		namespace, labels := recordsOf(removal)
		if err := r.client.DeleteAllOf(ctx, &v1alpha1.RemovalRecord{}, namespace, labels); err != nil {
			return err
		}
		state.records = map[string]string{}
	}
	var mu sync.Mutex
	known := maps.Clone(state.records)
	writing, failed := errgroup.WithContext(ctx)
	writing.SetLimit(recordsAtOnce)
	for record := range status.Records(removal, r.kind, state.status, state.unstored) {
		if failed.Err() != nil {
			break
		}
		writing.Go(func() error {
			version, err := r.writeRecord(ctx, &record, known[record.Name])
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				state.records[record.Name] = version
			}
			return err
		})
	}
	return writing.Wait()
}

// writeRecord replaces whatever is there, also if someone else has changed or deleted it. It returns the new version.
func (r *reconciler) writeRecord(ctx context.Context, record *v1alpha1.RemovalRecord, version string) (string, error) {
	version, err := r.sendRecord(ctx, record, version)
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return version, err
	}
	var there v1alpha1.RemovalRecord
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(record), &there); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	return r.sendRecord(ctx, record, there.ResourceVersion)
}

// sendRecord creates a record, or updates a version of it. It asks for only the metadata back, which the manager's
// client cannot: decoding the echo of a page costs more than encoding the page.
func (r *reconciler) sendRecord(ctx context.Context, record *v1alpha1.RemovalRecord, version string) (string, error) {
	request := r.records.Post()
	record.ResourceVersion = version
	if version != "" {
		request = r.records.Put().Name(record.Name)
	}
	var stored metav1.PartialObjectMetadata
	err := request.Namespace(record.Namespace).Resource("removalrecords").Param("fieldManager", kube.FieldManager).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Body(record).Do(ctx).Into(&stored)
	return stored.ResourceVersion, err
}
