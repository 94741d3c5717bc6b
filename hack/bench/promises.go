package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/hack/localcluster"
	"excise.dev/excise/internal/engine"
)

// promises is the floor with the least that the operator's promises take of the server, and none of Excise's code. It
// impersonates the removal's account, watches the kind if its objects disappear, and stores each result once. It has no
// plan, status, history or log, and looks at no other kind.
func (r *rig) promises(w workload) side {
	config := rest.CopyConfig(r.Config)
	config.BearerToken = must(r.Token(localcluster.Namespace, localcluster.Release))
	config.Impersonate.UserName = "system:serviceaccount:" + localcluster.Namespace + ":excise-editor"
	account := must(metadata.NewForConfig(config)).Resource(corev1.SchemeGroupVersion.WithResource(w.resource))
	return side{name: "the promises alone", work: func(namespace string, _ int) time.Duration {
		return timed(func() {
			objects := account.Namespace(namespace)
			all, version := listSelected(objects)
			if w.result.Outcome == v1alpha1.OutcomeDeleted {
				defer follow(objects, version)()
			}
			each(len(all), func(i int) error { return w.write(objects, &all[i]) })
			pages := slices.Collect(slices.Chunk(all, engine.PageSize))
			each(len(pages), func(page int) error { return r.record(namespace, page, pages[page], w.result) })
		})
	}}
}

func follow(objects metadata.ResourceInterface, version string) (stop context.CancelFunc) {
	watcher := must(objects.Watch(ctx, metav1.ListOptions{ResourceVersion: version}))
	go func() {
		for open := true; open; {
			_, open = <-watcher.ResultChan()
		}
	}()
	return watcher.Stop
}

func (r *rig) record(namespace string, page int, objects []metav1.PartialObjectMetadata, result v1alpha1.Result) error {
	record := v1alpha1.RemovalRecord{Format: v1alpha1.RecordFormat, Page: int32(page)}
	record.APIVersion, record.Kind, record.Name = v1alpha1.GroupVersion.String(), "RemovalRecord", fmt.Sprint("page-", page)
	for _, o := range objects {
		result.Target = v1alpha1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: o.Name, UID: o.UID}
		result.Message = string(result.Outcome) + " " + result.Target.String()
		record.Results = append(record.Results, result)
	}
	body, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return r.Clientset.RESTClient().Post().AbsPath("/apis", record.APIVersion, "namespaces", namespace, "removalrecords").
		Param("fieldValidation", metav1.FieldValidationIgnore).SetHeader("Content-Type", "application/json").
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Body(body).Do(ctx).Error()
}
