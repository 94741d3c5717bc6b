package backup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"excise.dev/excise/internal/kube"
)

// This file says which objects are left to their controllers. To have a controller as owner is not enough: nothing
// makes an old ReplicaSet, a Job of a CronJob or a hand-written EndpointSlice again.

var (
	podMakers = []kube.Resource{kube.ReplicaSets, kube.DaemonSets, kube.StatefulSets, kube.Jobs, kube.ReplicationControllers}
	// sliceMakers are the values of an EndpointSlice's managed-by label that are Kubernetes' own.
	sliceMakers = []string{"endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io"}
)

func (o owner) is(r kube.Resource) bool {
	return schema.FromAPIVersionAndKind(o.APIVersion, o.Kind).GroupKind() == schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// makerOf returns the owner that makes an object from its own spec, where the object's metadata alone shows that.
func makerOf(r kube.Resource, labels map[string]string, all []owner) (owner, bool) {
	maker, controlled := controllerOf(all)
	makesPod := r.Is(kube.Pods) && slices.ContainsFunc(podMakers, maker.is)
	makesSlice := r.Is(kube.EndpointSlices) && slices.Contains(sliceMakers, labels[discoveryv1.LabelManagedBy])
	return maker, controlled && (makesPod || makesSlice)
}

// isEphemeral reports whether an object is a claim that Kubernetes makes for one Pod, and that no other Pod can use.
func isEphemeral(r kube.Resource, name string, all []owner) bool {
	pod, _ := controllerOf(all)
	claim := r.Is(kube.Claims) || r.GroupResource().String() == "resourceclaims.resource.k8s.io"
	return claim && pod.is(kube.Pods) && strings.HasPrefix(name, pod.Name+"-")
}

// leftToController says why the item is not created, or returns "".
func (a *attempt) leftToController(ctx context.Context) (string, error) {
	if a.it.Remade {
		maker, _ := controllerOf(a.it.Owners)
		why, err := a.madeBy(ctx, maker)
		if why == "" && err == nil {
			err = fmt.Errorf("the backup leaves it to %s %s to make it again; restore that", maker.Kind, maker.Name)
		}
		return why, err
	}
	if !a.it.whole {
		return "", nil
	}
	if maker, made := makerOf(a.kind(), a.object.GetLabels(), a.it.Owners); made {
		return a.madeBy(ctx, maker)
	}
	switch {
	case isEphemeral(a.kind(), a.Target.Name, a.it.Owners):
		return "it lasts only as long as its Pod, and a new Pod gets a new, empty one", nil
	case a.it.is(kube.Pods) && a.object.GetAnnotations()[corev1.MirrorPodAnnotationKey] != "":
		return "its kubelet makes it again", nil
	case a.it.is(kube.ConfigMaps) && a.it.Content && a.Target.Name == "kube-root-ca.crt":
		return "Kubernetes makes it again", nil
	case a.it.is(kube.ReplicaSets):
		return a.madeByDeployment()
	case a.kind().GroupResource().String() == "endpoints":
		named := a.byKey[key(kube.Services.Ref(&kube.Object{Namespace: a.Target.Namespace, Name: a.Target.Name}))]
		service, err := stored[corev1.Service](a.Restoration, kube.Services, named)
		if service == nil || !named.wanted || len(service.Spec.Selector) == 0 {
			return "", err
		}
		return "its Service makes it again", nil
	}
	return "", nil
}

// madeBy returns "" unless the maker is there, or is being restored.
func (a *attempt) madeBy(ctx context.Context, maker owner) (string, error) {
	o := a.restoring(maker.UID)
	if o == nil {
		if uid, err := a.ownerUID(ctx, maker); uid == "" {
			return "", err
		}
	} else if o.is(kube.Jobs) && o.whole {
		job, err := a.backup.load(o)
		if err != nil || jobFinished(job.object) {
			return "its Job had finished, and does not run again", err
		}
	}
	if maker.is(kube.Jobs) && a.it.whole && podFinished(a.object) {
		return "it had finished, and its Job does not run it again", nil
	}
	return "its " + maker.Kind + " makes it again", nil
}

// madeByDeployment leaves out a Deployment's current ReplicaSet, unless that owns more than its Pods.
func (a *attempt) madeByDeployment() (string, error) {
	maker, _ := controllerOf(a.it.Owners)
	deployment, err := stored[appsv1.Deployment](a.Restoration, kube.Deployments, a.restoring(maker.UID))
	ownsMore := slices.ContainsFunc(a.it.dependents, func(it *item) bool { return !it.is(kube.Pods) })
	if deployment == nil || deployment.Spec.Paused || ownsMore {
		return "", err
	}
	set, err := decodeAs[appsv1.ReplicaSet](encode(a.object), nil)
	if err != nil {
		return "", err
	}
	delete(set.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	if !equality.Semantic.DeepEqual(set.Spec.Template, deployment.Spec.Template) {
		return "", nil
	}
	return "its Deployment makes it again", nil
}
