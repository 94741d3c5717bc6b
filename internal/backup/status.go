package backup

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// isCustom reports whether a kind is not Kubernetes' own, whose controllers work a status out again from what they see.
// A custom resource's status can be the only record of something outside the cluster.
func isCustom(r kube.Resource) bool { return !kube.BuiltInGroup(r.Group) }

func statusOf(o *unstructured.Unstructured) map[string]any {
	status, _ := o.Object["status"].(map[string]any)
	return status
}

// statusWritten reports whether the object has a status that is more than its schema's defaults.
func statusWritten(o *unstructured.Unstructured) bool {
	managers := o.GetManagedFields()
	return len(statusOf(o)) > 0 && (len(managers) == 0 || slices.ContainsFunc(managers, func(e metav1.ManagedFieldsEntry) bool {
		var owned map[string]json.RawMessage
		return e.FieldsV1 != nil && json.Unmarshal(e.FieldsV1.GetRawBytes(), &owned) == nil && owned["f:status"] != nil
	}))
}

// statusDue reports whether the stored status is to be written. It never is over one that a controller wrote.
func (a *attempt) statusDue(live *unstructured.Unstructured) bool {
	stored := statusOf(a.object)
	ownStatus := a.kind().Group == v1alpha1.GroupVersion.Group // The operator would replace it.
	if a.SkipStatus || a.statusJudged || !isCustom(a.kind()) || ownStatus || len(absentFrom(stored, statusOf(live), "status")) == 0 {
		return false
	}
	if !statusWritten(live) {
		return true
	}
	if a.statusJudged = true; a.compared { // Otherwise it has had a life of its own since it came back.
		lasting := maps.Clone(stored)
		delete(lasting, "conditions")
		delete(lasting, "observedGeneration")
		if lost := absentFrom(lasting, statusOf(live), "status"); len(lost) > 0 {
			a.lackf("its controller wrote a status first, which differs in %s, and is not written over; the backup still has the old one",
				words.List(lost))
		}
	}
	return false
}

func (a *attempt) putStatusBack(ctx context.Context, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !a.statusDue(live) {
		return live, nil
	}
	patch := &unstructured.Unstructured{Object: map[string]any{"status": statusOf(a.object)}}
	patch.SetResourceVersion(live.GetResourceVersion())
	reply, err := parseReply(a.client.MergeStatusRaw(ctx, a.kind(), a.name(), encode(patch)))
	if errors.Is(err, kube.ErrNotFound) { // The kind has no status subresource.
		reply, err = parseReply(a.client.MergeRaw(ctx, a.kind(), a.name(), encode(patch), false))
	}
	if refusedForGood(err) {
		a.statusJudged = true
		a.lackf("its status is not back: %v; restore again, or do without it with --skip-status", err)
		return live, nil
	} else if err != nil {
		return nil, err
	}
	a.wrote, a.statusJudged = true, true
	if lost := absentFrom(statusOf(a.object), statusOf(reply), "status"); len(lost) > 0 {
		a.lackf("the server dropped or changed %s", words.List(lost))
	}
	return reply, nil
}
