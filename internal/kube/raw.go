package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
)

// The requests in this file carry whole objects as JSON, a Secret's values included. They are for package backup alone.

// Backups are the RemovalBackups.
var Backups = Resource{GroupVersionResource: v1alpha1.GroupVersion.WithResource("removalbackups"), Kind: "RemovalBackup", Namespaced: true}

// IsBackup reports whether an object is a backup, a part of one, or the staged copy of an immutable Secret.
func IsBackup(r Resource, o *Object) bool {
	return r.Is(Backups) || (r.Is(Secrets) && (o.Labels[v1alpha1.BackupLabel] != "" || o.Labels[v1alpha1.StagedLabel] != ""))
}

// ErrExists means that an object could not be created because its name is taken. Admission has passed it.
var ErrExists = errors.New("an object of this name exists")

func rawRequest(method, verb string, r Resource, key types.NamespacedName) request {
	return request{method: method, verb: verb, resource: r, namespace: key.Namespace, name: key.Name, accept: acceptJSON}
}

// GetRaw reads one object.
func (c *Client) GetRaw(ctx context.Context, r Resource, key types.NamespacedName) ([]byte, error) {
	return c.do(ctx, rawRequest(http.MethodGet, "get", r, key))
}

// ListRaw hands each object to visit, until visit returns false.
func (c *Client) ListRaw(ctx context.Context, q Query, visit func([]byte) bool) error {
	q.Detail = whole
	return c.pages(ctx, q, func(item []byte) (bool, error) { return visit(item), nil })
}

// CreateRaw creates an object, and returns it as it was stored.
func (c *Client) CreateRaw(ctx context.Context, r Resource, namespace string, object []byte, dryRun bool) ([]byte, error) {
	reply, err := c.writeRaw(ctx, rawRequest(http.MethodPost, "create", r, types.NamespacedName{Namespace: namespace}), acceptJSON, object, dryRun)
	if errors.Is(err, ErrStale) { // Both are a 409.
		err = ErrExists
	}
	return reply, err
}

// MergeRaw sends a JSON merge patch. With a resourceVersion in it, it lands only on that version.
func (c *Client) MergeRaw(ctx context.Context, r Resource, key types.NamespacedName, patch []byte, dryRun bool) ([]byte, error) {
	return c.writeRaw(ctx, rawRequest(http.MethodPatch, "patch", r, key), string(types.MergePatchType), patch, dryRun)
}

// FinalizeRaw writes a Namespace with its spec.finalizers.
func (c *Client) FinalizeRaw(ctx context.Context, name string, namespace []byte, dryRun bool) ([]byte, error) {
	req := rawRequest(http.MethodPut, "update", Namespaces, types.NamespacedName{Name: name})
	req.subresource = "finalize"
	return c.writeRaw(ctx, req, acceptJSON, namespace, dryRun)
}

func (c *Client) writeRaw(ctx context.Context, req request, contentType string, body []byte, dryRun bool) ([]byte, error) {
	req.contentType, req.body, req.params = contentType, body, url.Values{"fieldManager": {FieldManager}}
	if dryRun {
		req.params.Set("dryRun", metav1.DryRunAll)
	}
	return c.do(ctx, req)
}

// ShapeOf returns what may be known of a Secret outside these two packages.
func ShapeOf(secret *corev1.Secret) (*Object, error) {
	body, err := json.Marshal(secret)
	if err != nil {
		return nil, errUndecodable
	}
	return decode(Secrets, Detail{Full: true}, body)
}

// OnlyAt makes a patch land only on the version of the object that was read.
func (p Patch) OnlyAt(o *Object) Patch {
	return slices.Clip(p).replace("/metadata/resourceVersion", o.ResourceVersion)
}

// TakesFinalizers reports whether a patch may be what lets a terminating object go.
func (p Patch) TakesFinalizers() bool {
	return slices.ContainsFunc(p, func(op operation) bool { return op.Op != "test" && strings.HasPrefix(op.Path, "/metadata/finalizers") })
}
