package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/types"
)

// SuspendManager owns a spec.suspend that the plugin set. At each sync Flux strips the fields of any manager whose
// name starts with kubectl, and leaves those of others.
const SuspendManager = "excise-suspend"

// SetSuspended sets or unsets spec.suspend of a removal, and returns the removal with its body.
func (c *Client) SetSuspended(ctx context.Context, r Resource, o *Object, suspended bool) (*Object, error) {
	value := "null"
	if suspended {
		value = "true"
	}
	req := objectRequest(http.MethodPatch, "patch", r, o, whole)
	req.contentType, req.params = string(types.MergePatchType), url.Values{"fieldManager": {SuspendManager}}
	req.body = fmt.Appendf(nil, `{"spec":{"suspend":%s}}`, value)
	reply, err := c.do(ctx, req)
	if err != nil {
		return nil, err
	}
	return decode(r, whole, reply)
}
