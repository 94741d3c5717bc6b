package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
)

// Rules asks the server what the account may do in a namespace or, given none, at least everywhere.
func (c *Client) Rules(ctx context.Context, namespace string) (*authorizationv1.SubjectRulesReviewStatus, error) {
	question, err := json.Marshal(authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, corev1.NamespaceNodeLease)},
	})
	if err != nil {
		return nil, err
	}
	reply, err := c.do(ctx, request{
		method: http.MethodPost, root: "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
		accept: acceptJSON, contentType: acceptJSON, body: question,
	})
	if err != nil {
		return nil, err
	}
	answer, err := unmarshal[authorizationv1.SelfSubjectRulesReview](reply.Bytes)
	if err != nil {
		return nil, err
	}
	return &answer.Status, nil
}

// RetainVolume sets a PersistentVolume's reclaim policy to Retain.
func (p Patch) RetainVolume() Patch {
	return p.replace("/spec/persistentVolumeReclaimPolicy", string(corev1.PersistentVolumeReclaimRetain))
}
