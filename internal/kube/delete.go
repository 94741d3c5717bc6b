package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

// DeleteReply is what the server answered to a DELETE.
type DeleteReply struct {
	v1alpha1.Deletion
	// Confirmed is true when the server named the uid that it took out of storage. Any other reply leaves the
	// object to be looked for.
	Confirmed bool
}

// Delete deletes the object as it was read, and decodes the reply, which client-go's Delete discards. A DELETE
// cannot test labels, so the resourceVersion stands in for them.
func (c *Client) Delete(ctx context.Context, r Resource, o *Object, how v1alpha1.DeleteOptions, dryRun bool) (DeleteReply, error) {
	options := metav1.DeleteOptions{
		TypeMeta:           metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:      &metav1.Preconditions{UID: &o.UID, ResourceVersion: &o.ResourceVersion},
		PropagationPolicy:  new(cmp.Or(how.PropagationPolicy, metav1.DeletePropagationBackground)),
		GracePeriodSeconds: how.GracePeriodSeconds,
	}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	req := newRequest("delete", r, o.Key(), Detail{})
	req.body, req.dryRun = encode(options), dryRun
	answer, err := c.do(ctx, req)
	switch {
	case errors.Is(err, ErrNotFound):
		return reply(v1alpha1.ResponseStatus, v1alpha1.OutcomeNotFound), nil
	case errors.Is(err, errReplaced):
		return reply(v1alpha1.ResponseStatus, v1alpha1.OutcomeReplaced), nil
	case err != nil:
		return DeleteReply{}, err
	}
	return DecodeDeleteReply(r, o, answer)
}

// DecodeDeleteReply reads the body of a DELETE that succeeded.
func DecodeDeleteReply(r Resource, o *Object, body Encoded) (DeleteReply, error) {
	typed, err := body.kind()
	if err != nil || typed.Kind == "" {
		return DeleteReply{}, errUndecodable
	}
	// A custom kind may be called Status too, but not in these groups.
	if typed.Kind == "Status" && (typed.APIVersion == "v1" || typed.APIVersion == "meta.k8s.io/v1") {
		status, err := Decode[metav1.Status](body)
		if err != nil || status.Status == metav1.StatusFailure {
			return DeleteReply{}, errUndecodable
		}
		if status.Code == http.StatusAccepted {
			return reply(v1alpha1.ResponseStatus, v1alpha1.OutcomeTerminating), nil
		}
		deleted := reply(v1alpha1.ResponseStatus, v1alpha1.OutcomeDeleted)
		deleted.Confirmed = status.Details != nil && status.Details.UID == o.UID
		return deleted, nil
	}
	after, err := decode(r, Detail{}, body)
	if err != nil {
		return DeleteReply{}, err
	}
	if !after.Terminating() || Released(r, after) {
		return reply(v1alpha1.ResponseObject, v1alpha1.OutcomeDeleted), nil
	}
	return reply(v1alpha1.ResponseObject, v1alpha1.OutcomeTerminating), nil
}

// Released reports whether an object in the reply to a write had nothing left to hold it, in which case the server
// deleted it in that same request. A Namespace can be held by its spec, which this does not show.
func Released(r Resource, o *Object) bool {
	return o.Terminating() && len(o.Finalizers) == 0 && o.GraceSeconds == 0 && !r.IsNamespace()
}

func reply(response v1alpha1.Response, outcome v1alpha1.Outcome) DeleteReply {
	return DeleteReply{Deletion: v1alpha1.Deletion{Response: response, Outcome: outcome}}
}
