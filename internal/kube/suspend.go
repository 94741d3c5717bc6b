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

// Brake is what to do with a removal's spec.suspend.
type Brake int

const (
	// Hold sets the field. If it is set already, SuspendManager becomes one of its owners, so that it stays.
	Hold Brake = iota
	// Release gives up that share. The field goes unless another manager has set it too.
	Release
	// Clear unsets the field, whoever set it.
	Clear
)

// SetBrake changes spec.suspend of a removal, and returns the removal with its body.
func (c *Client) SetBrake(ctx context.Context, r Resource, o *Object, brake Brake) (*Object, error) {
	req := objectRequest(http.MethodPatch, "patch", r, o, whole)
	req.params = url.Values{"fieldManager": {SuspendManager}}
	if brake == Clear {
		req.contentType, req.body = string(types.MergePatchType), []byte(`{"spec":{"suspend":null}}`)
	} else {
		spec := ""
		if brake == Hold {
			spec = `,"spec":{"suspend":true}`
		}
		req.params.Set("force", "true")
		req.contentType = string(types.ApplyYAMLPatchType)
		req.body = fmt.Appendf(nil, `{"apiVersion":%s,"kind":%s,"metadata":{"name":%s}%s}`,
			encode(r.GroupVersion().String()), encode(r.Kind), encode(o.Name), spec)
	}
	reply, err := c.do(ctx, req)
	if err != nil {
		return nil, err
	}
	return decode(r, whole, reply)
}
