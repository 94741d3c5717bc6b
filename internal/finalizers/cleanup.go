package finalizers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// idLength bounds each id, since whoever writes the object chooses it.
const idLength = 256

// Cleanup is what a finalizer's controller would do for one object.
type Cleanup struct {
	Finalizer string
	// Project is empty for a finalizer that the catalog does not have.
	Project string
	// What stays if the cleanup is skipped, with any address or id. It is empty if nothing is known.
	What string
	// Outside is true if that is outside the cluster.
	Outside bool
	// KeptBy is the setting with which it stays even if the controller finishes.
	KeptBy string
	// deletes is true if this very finalizer is known to delete it.
	deletes bool
}

// unknown has the fields that mean the same for most controllers.
var unknown = Entry{
	IDs:    []Path{".status.arn", ".status.atProvider.arn", ".status.ackResourceMetadata.arn", ".status.externalName"},
	KeptIf: map[Path]string{".spec.deletionPolicy": "Orphan|Retain", ".spec.reclaimPolicy": "Retain"},
}

// CleanupOf says what a finalizer stands for on an object. Without the object's body it has no ids and no policy.
func CleanupOf(r kube.Resource, o *kube.Object, finalizer string) Cleanup {
	if ReleasedWhen(finalizer) != "" && finalizer != VolumeProtection {
		return Cleanup{Finalizer: finalizer, Project: "Kubernetes"}
	}
	entry := Lookup(r, finalizer)
	found := Cleanup{Finalizer: finalizer, Project: entry.Project, What: entry.Leaves, Outside: entry.Outside}
	found.deletes = entry.Outside || entry.Prunes
	if o.Body == nil {
		return found
	}
	if entry.Project == "" {
		entry = unknown
	}
	body := Decode(o.Body)
	if ids := idsIn(body, entry.IDs...); len(ids) > 0 {
		found.What = cmp.Or(found.What, "the external resource") + " (" + words.List(ids) + ")"
		found.Outside = found.Outside || found.Project == ""
	}
	found.KeptBy = keptBy(body, entry.KeptIf)
	if found.Project == "" || found.Outside {
		found.addBuiltIn(r, o, body)
	}
	return found
}

// addBuiltIn names what the kinds of Kubernetes stand for outside the cluster, whoever's the finalizer is.
func (c *Cleanup) addBuiltIn(r kube.Resource, o *kube.Object, body Document) {
	switch {
	case r.Is(kube.Services), r.Is(kube.Ingresses):
		addresses := idsIn(body, ".status.loadBalancer.ingress[*].hostname", ".status.loadBalancer.ingress[*].ip")
		if len(addresses) > 0 {
			c.What, c.Outside = "the load balancer at "+words.List(addresses), true
		} else if slices.Contains(Path(".spec.type").In(body), string(corev1.ServiceTypeLoadBalancer)) {
			c.What, c.Outside = "a load balancer (though the Service shows no address)", true
		}
	case r.Is(kube.Volumes):
		if volume, err := kube.BodyAs[corev1.PersistentVolume](o); err == nil {
			c.What, c.Outside = storageOf(volume.Spec.PersistentVolumeSource), true
			c.KeptBy = keptBy(body, map[Path]string{".spec.persistentVolumeReclaimPolicy": "Retain"})
		}
	}
}

// DeletesOutside reports whether the controller is known to delete something that no cascade has: outside the
// cluster, or what it deployed.
func (c Cleanup) DeletesOutside() bool { return c.deletes && c.KeptBy == "" }

// Abandons reports whether skipping the cleanup is known to leave something outside the cluster that would have gone.
func (c Cleanup) Abandons() bool { return c.Outside && c.KeptBy == "" }

// IfDone says what the controller deletes. It is for a cleanup that DeletesOutside.
func (c Cleanup) IfDone() string {
	if !c.Outside {
		return fmt.Sprintf("finalizer %s may have %s delete %s, which this preview does not name", c.Finalizer, c.Project, c.What)
	}
	return fmt.Sprintf("finalizer %s has %s delete %s", c.Finalizer, c.Project, c.What)
}

// IfSkipped says what taking the finalizer off leaves behind. It is empty if nothing is known.
func (c Cleanup) IfSkipped() string {
	switch {
	case c.KeptBy != "":
		return cmp.Or(c.What, "what it stands for") + " would be kept anyway, as " + c.KeptBy
	case c.Outside:
		return c.What + " may be left behind; check with its provider"
	case c.What != "":
		return "it may leave " + c.What
	default:
		return ""
	}
}

// LeftBehind has IfSkipped for each of the finalizers, without repeats.
func LeftBehind(r kube.Resource, o *kube.Object, finalizers []string) []string {
	var left []string
	for _, finalizer := range finalizers {
		if text := CleanupOf(r, o, finalizer).IfSkipped(); text != "" && !slices.Contains(left, text) {
			left = append(left, text)
		}
	}
	return left
}

func idsIn(body Document, paths ...Path) []string {
	var ids []string
	for _, path := range paths {
		for _, id := range path.In(body) {
			ids = append(ids, words.Clip(id, idLength))
		}
	}
	return slices.Compact(ids)
}

func keptBy(body Document, settings map[Path]string) string {
	for _, path := range slices.Sorted(maps.Keys(settings)) {
		for _, value := range path.In(body) {
			if slices.Contains(strings.Split(settings[path], "|"), value) {
				return path.String() + " is " + value
			}
		}
	}
	return ""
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
