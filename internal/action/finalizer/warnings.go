package finalizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// leaks keeps the address of what a finalizer's owner would have cleaned up outside the cluster.
func leaks(r kube.Resource, o *kube.Object) []string {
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

// returns names whoever may put a finalizer back. None can be added to a terminating object.
func returns(o *kube.Object, taking []string) []string {
	if o.Terminating() {
		return nil
	}
	var warnings []string
	for _, name := range taking {
		managers, reapplied := kube.Managers(o.WritersOf(name)), action.Reapplied(o, name)
		// kubectl create, edit, patch and their like have done all that they ever will.
		running := slices.DeleteFunc(slices.Clone(managers), func(manager string) bool { return strings.HasPrefix(manager, "kubectl") })
		switch {
		case name == diagnose.ClaimProtection || name == diagnose.VolumeProtection:
			warnings = append(warnings, "Kubernetes puts "+name+" back on an object that is not terminating")
		case len(reapplied) > 0:
			warnings = append(warnings, reapplied...)
		case slices.Contains(managers, "kubectl-client-side-apply"):
			warnings = append(warnings, "a manifest applied with kubectl lists "+name+", and applying it again will put it back; take it out there")
		case len(running) > 0:
			warnings = append(warnings, fmt.Sprintf("%s was set by %s, which may put it back while the object lives",
				name, words.List(running)))
		}
	}
	return warnings
}
