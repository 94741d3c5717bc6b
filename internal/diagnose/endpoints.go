package diagnose

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// Backing is what was seen behind a Service. It reads as the rest of a sentence about that Service.
type Backing string

// What can be seen behind a Service.
const (
	BackingReady    Backing = "has ready endpoints"
	BackingNone     Backing = "has no ready endpoints"
	BackingMissing  Backing = "does not exist"
	BackingExternal Backing = "leads outside the cluster"
	BackingUnknown  Backing = "could not be looked into"
)

// Backing says whether anything stands behind a Service.
func (d *Diagnoser) Backing(ctx context.Context, key types.NamespacedName) Backing {
	backing, _ := inventory.Remember(d.reader, key.String(), func() (Backing, error) { return d.backing(ctx, key), nil })
	return backing
}

func (d *Diagnoser) backing(ctx context.Context, key types.NamespacedName) Backing {
	service, err := kube.GetAs[corev1.Service](ctx, d.client, kube.Services, key)
	switch {
	case errors.Is(err, kube.ErrNotFound):
		return BackingMissing
	case err != nil:
		return BackingUnknown
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return BackingExternal
	}
	backing := BackingNone
	if kube.ListAs(ctx, d.client, kube.EndpointSlices, key.Namespace, func(slice *discoveryv1.EndpointSlice) {
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; slice.Labels[discoveryv1.LabelServiceName] == key.Name && (ready == nil || *ready) {
				backing = BackingReady
			}
		}
	}) != nil {
		return BackingUnknown
	}
	return backing
}
