package kube

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
)

// The requests in this file carry whole objects as JSON, a Secret's values included. They are for packages backup and search.

// Backups are the RemovalBackups.
var Backups = Resource{GroupVersionResource: v1alpha1.GroupVersion.WithResource("removalbackups"), Kind: "RemovalBackup", Namespaced: true}

// IsBackup reports whether an object is a backup, a part of one, or the staged copy of an immutable Secret.
func IsBackup(r Resource, o *Object) bool {
	return r.Is(Backups) || (r.Is(Secrets) && (o.Labels[v1alpha1.BackupLabel] != "" || o.Labels[v1alpha1.StagedLabel] != ""))
}

// ErrExists means that an object could not be created because its name is taken. Admission has passed it.
var ErrExists = errors.New("an object of this name exists")

// GetRaw reads one object.
func (c *Client) GetRaw(ctx context.Context, r Resource, key types.NamespacedName) ([]byte, error) {
	reply, err := c.do(ctx, newRequest("get", r, key, Whole))
	return reply.Bytes, err
}

// ListRaw hands each object to visit, until visit returns false.
func (c *Client) ListRaw(ctx context.Context, q Query, visit func([]byte) bool) error {
	q.Detail = Whole
	return c.ListEncoded(ctx, q, func(item Encoded) (bool, error) { return visit(item.Bytes), nil })
}

// CreateRaw creates an object, and returns it as it was stored.
func (c *Client) CreateRaw(ctx context.Context, r Resource, namespace string, object []byte, dryRun bool) ([]byte, error) {
	reply, err := c.write(ctx, newRequest("create", r, types.NamespacedName{Namespace: namespace}, Whole), object, dryRun)
	if errors.Is(err, ErrStale) { // Both are a 409.
		err = ErrExists
	}
	return reply.Bytes, err
}

// MergeRaw sends a JSON merge patch. With a resourceVersion in it, it lands only on that version.
func (c *Client) MergeRaw(ctx context.Context, r Resource, key types.NamespacedName, patch []byte, dryRun bool) ([]byte, error) {
	req := newRequest("patch", r, key, Whole)
	req.contentType = string(types.MergePatchType)
	reply, err := c.write(ctx, req, patch, dryRun)
	return reply.Bytes, err
}

// MergeStatusRaw is MergeRaw for the status subresource.
func (c *Client) MergeStatusRaw(ctx context.Context, r Resource, key types.NamespacedName, patch []byte) ([]byte, error) {
	req := newRequest("patch", r, key, Whole)
	req.subresource, req.contentType = "status", string(types.MergePatchType)
	reply, err := c.write(ctx, req, patch, false)
	return reply.Bytes, err
}

// FinalizeRaw writes a Namespace with its spec.finalizers.
func (c *Client) FinalizeRaw(ctx context.Context, name string, namespace []byte, dryRun bool) ([]byte, error) {
	req := newRequest("update", Namespaces, types.NamespacedName{Name: name}, Whole)
	req.subresource = "finalize"
	reply, err := c.write(ctx, req, namespace, dryRun)
	return reply.Bytes, err
}

// ShapeOf returns what may be known of a Secret outside these packages.
func ShapeOf(secret *corev1.Secret) (*Object, error) { return fromSecret(secret, Detail{Full: true}) }

// OnlyAt makes a patch land only on the version of the object that was read.
func (p Patch) OnlyAt(o *Object) Patch {
	return slices.Clip(p).replace("/metadata/resourceVersion", o.ResourceVersion)
}

// TakesFinalizers reports whether a patch may be what lets a terminating object go.
func (p Patch) TakesFinalizers() bool {
	return slices.ContainsFunc(p, func(op operation) bool { return op.Op != "test" && strings.HasPrefix(op.Path, "/metadata/finalizers") })
}
