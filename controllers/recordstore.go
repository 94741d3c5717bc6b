package controllers

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// recordsPerList keeps a list of large records from taking much memory.
const recordsPerList = 16

// recordStore reads and writes RemovalRecords as the operator's own account, past its cache.
type recordStore struct {
	client client.Client
	live   client.Reader
	rest   rest.Interface
}

// each visits the records with these labels, in one namespace or all.
func (s *recordStore) each(ctx context.Context, namespace string, labels client.MatchingLabels, visit func(*v1alpha1.RemovalRecord)) error {
	for from := ""; ; {
		var list v1alpha1.RemovalRecordList
		err := s.live.List(ctx, &list, client.InNamespace(namespace), labels, client.Limit(recordsPerList), client.Continue(from))
		for i := range list.Items {
			visit(&list.Items[i])
		}
		from = list.Continue
		if err != nil || from == "" {
			return err
		}
	}
}

// eachName is each over all namespaces, without reading what the records hold.
func (s *recordStore) eachName(ctx context.Context, labels client.MatchingLabels, visit func(types.NamespacedName)) error {
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("RemovalRecordList"))
	err := s.live.List(ctx, &list, labels)
	for _, record := range list.Items {
		visit(client.ObjectKeyFromObject(&record))
	}
	return err
}

// write replaces whatever is there, also if someone else has changed or deleted it. It returns the new version.
func (s *recordStore) write(ctx context.Context, record *v1alpha1.RemovalRecord, version string) (string, error) {
	version, err := s.send(ctx, record, version)
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !apierrors.IsNotFound(err) {
		return version, err
	}
	var there v1alpha1.RemovalRecord
	if err := s.live.Get(ctx, client.ObjectKeyFromObject(record), &there); client.IgnoreNotFound(err) != nil {
		return "", err
	}
	return s.send(ctx, record, there.ResourceVersion)
}

// send creates a record, or updates a version of it. It asks for only the metadata back, which the manager's
// client cannot: decoding the echo of a page costs more than encoding the page.
func (s *recordStore) send(ctx context.Context, record *v1alpha1.RemovalRecord, version string) (string, error) {
	request := s.rest.Post()
	record.ResourceVersion, record.ManagedFields = version, nil
	if version != "" {
		request = s.rest.Put().Name(record.Name)
		record.ManagedFields = []metav1.ManagedFieldsEntry{{}} // The server then tracks none, which is a third of an update's cost.
	}
	var stored metav1.PartialObjectMetadata
	err := request.Namespace(record.Namespace).Resource("removalrecords").Param("fieldManager", kube.FieldManager).
		Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Body(record).Do(ctx).Into(&stored)
	return stored.ResourceVersion, err
}

func (s *recordStore) delete(ctx context.Context, key types.NamespacedName) error {
	record := &v1alpha1.RemovalRecord{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return client.IgnoreNotFound(s.client.Delete(ctx, record))
}

func (s *recordStore) deleteAll(ctx context.Context, namespace string, labels client.MatchingLabels) error {
	return s.client.DeleteAllOf(ctx, &v1alpha1.RemovalRecord{}, client.InNamespace(namespace), labels)
}

// namespaceIsGone reports whether a create failed since its namespace is being deleted, or does not exist.
func namespaceIsGone(err error) bool {
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return true
	}
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == kube.Namespaces.Resource
}
