package kube

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// StoredVersion returns a kind at the version that etcd holds or, if that is not served, as it was given. Discovery has
// a hash of that version, so it takes no right to read the CRD.
func (c *Client) StoredVersion(ctx context.Context, r Resource) (Resource, error) {
	list, err := c.resourcesOf(ctx, r.GroupVersion())
	if err != nil {
		return r, err
	}
	isStored := func(version Resource) bool {
		sum := sha256.Sum256([]byte(version.Group + "/" + version.Version + "/" + version.Kind))
		return slices.ContainsFunc(list.APIResources, func(served metav1.APIResource) bool {
			return served.Name == r.Resource && served.StorageVersionHash == base64.StdEncoding.EncodeToString(sum[:8])
		})
	}
	if isStored(r) {
		return r, nil
	}
	catalog, err := c.Discover(ctx)
	for _, served := range catalog.Kinds {
		if i := slices.IndexFunc(served.Versions, isStored); i >= 0 {
			return served.Versions[i], nil
		}
	}
	return r, err
}

// MergeStatusRaw is MergeRaw for the status subresource.
func (c *Client) MergeStatusRaw(ctx context.Context, r Resource, key types.NamespacedName, patch []byte) ([]byte, error) {
	req := newRequest("patch", r, key, whole)
	req.subresource, req.contentType = "status", string(types.MergePatchType)
	reply, err := c.write(ctx, req, patch, false)
	return reply.Bytes, err
}
