package diagnose

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// Leaks keeps the address of what a finalizer's owner would have cleaned up outside the cluster. It needs
// the body of a Service or PersistentVolume.
func Leaks(r kube.Resource, o *kube.Object) []string {
	switch {
	case r.Is(kube.Services):
		service, err := kube.BodyAs[corev1.Service](o)
		if err != nil {
			return nil
		}
		var addresses []string
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, cmp.Or(ingress.Hostname, ingress.IP))
		}
		if len(addresses) > 0 {
			return []string{"the load balancer at " + words.List(addresses) + " may be left behind; check with its provider"}
		}
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			return []string{"a load balancer may be left behind, though the Service shows no address; check with its provider"}
		}
	case r.Is(kube.Volumes):
		if volume, err := kube.BodyAs[corev1.PersistentVolume](o); err == nil {
			return []string{storageOf(volume.Spec.PersistentVolumeSource) + " may be left behind; check with its provider"}
		}
	}
	return nil
}

func storageOf(source corev1.PersistentVolumeSource) string {
	switch {
	case source.CSI != nil:
		return fmt.Sprintf("volume %s of driver %s", source.CSI.VolumeHandle, source.CSI.Driver)
	case source.NFS != nil:
		return "NFS export " + source.NFS.Server + ":" + source.NFS.Path
	case source.Local != nil:
		return "local path " + source.Local.Path
	case source.HostPath != nil:
		return "host path " + source.HostPath.Path
	case source.ISCSI != nil:
		return fmt.Sprintf("iSCSI target %s, LUN %d", source.ISCSI.IQN, source.ISCSI.Lun)
	case source.AWSElasticBlockStore != nil:
		return "EBS volume " + source.AWSElasticBlockStore.VolumeID
	case source.GCEPersistentDisk != nil:
		return "GCE disk " + source.GCEPersistentDisk.PDName
	case source.AzureDisk != nil:
		return "Azure disk " + source.AzureDisk.DataDiskURI
	case source.Cinder != nil:
		return "Cinder volume " + source.Cinder.VolumeID
	case source.VsphereVolume != nil:
		return "vSphere volume " + source.VsphereVolume.VolumePath
	default:
		return "the storage behind the volume"
	}
}

// leaks reads the body that Leaks needs, and gives sentences.
func (d *Diagnoser) leaks(ctx context.Context, c inventory.Item) (notes []string) {
	if !c.Resource.Is(kube.Services) && !c.Resource.Is(kube.Volumes) {
		return nil
	}
	if o, err := d.client.Get(ctx, *c.Resource, c.Object.Key(), whole); err == nil {
		for _, leak := range Leaks(*c.Resource, o) {
			notes = append(notes, strings.ToUpper(leak[:1])+leak[1:]+".")
		}
	}
	return notes
}
