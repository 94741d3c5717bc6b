package kube

import (
	"context"
	"encoding/json"

	authorizationv1 "k8s.io/api/authorization/v1"
)

var accessReviews = builtIn(authorizationv1.GroupName, "selfsubjectaccessreviews", "SelfSubjectAccessReview", false)

// May asks the server whether the account has a right.
func (c *Client) May(ctx context.Context, right authorizationv1.ResourceAttributes) (bool, error) {
	question, err := json.Marshal(authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
	})
	if err != nil {
		return false, err
	}
	reply, err := c.CreateRaw(ctx, accessReviews, "", question, false)
	if err != nil {
		return false, err
	}
	answer, err := unmarshal[authorizationv1.SelfSubjectAccessReview](reply)
	return err == nil && answer.Status.Allowed, err
}

// ListedNothing reports whether lists were tried over this connection, and every one failed.
func (c *Client) ListedNothing() bool {
	return c.connector.listFailed.Load() && !c.connector.listWorked.Load()
}
