package diagnose

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// The finalizers with which Kubernetes keeps a volume while it is used.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)

// Finished reports whether a Pod will run no more containers.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// podFacts is the little that is kept of each Pod in a namespace.
type podFacts struct {
	nodes  map[types.UID]string
	mounts map[string][]string
}

func (d *Diagnoser) pods(ctx context.Context, namespace string) (podFacts, error) {
	return remember(&d.memo, namespace, func() (podFacts, error) {
		facts := podFacts{nodes: map[types.UID]string{}, mounts: map[string][]string{}}
		err := kube.ListAs(ctx, d.client, kube.Pods, namespace, func(pod *corev1.Pod) {
			facts.nodes[pod.UID] = pod.Spec.NodeName
			if Finished(pod) {
				return
			}
			for _, volume := range pod.Spec.Volumes {
				claim := pod.Name + "-" + volume.Name
				if volume.PersistentVolumeClaim != nil {
					claim = volume.PersistentVolumeClaim.ClaimName
				} else if volume.Ephemeral == nil {
					continue
				}
				facts.mounts[claim] = append(facts.mounts[claim], pod.Name)
			}
		})
		return facts, err
	})
}

// VolumeUsers returns the Pods that mount a protected claim, or the claim that a protected volume is bound to.
func (d *Diagnoser) VolumeUsers(ctx context.Context, r kube.Resource, o *kube.Object) ([]v1alpha1.Blocker, error) {
	switch {
	case r.Is(kube.Claims) && slices.Contains(o.Finalizers, ClaimProtection):
		facts, err := d.pods(ctx, o.Namespace)
		var users []v1alpha1.Blocker
		for _, pod := range facts.mounts[o.Name] {
			users = append(users, v1alpha1.Blocker{Kind: kube.Pods.Kind, Namespace: o.Namespace, Name: pod,
				Message: "mounts the claim; stop it, and Kubernetes releases the claim"})
		}
		return users, err
	case r.Is(kube.Volumes) && slices.Contains(o.Finalizers, VolumeProtection):
		return d.claimOf(ctx, o)
	default:
		return nil, nil
	}
}

func (d *Diagnoser) claimOf(ctx context.Context, o *kube.Object) ([]v1alpha1.Blocker, error) {
	volume, err := kube.GetAs[corev1.PersistentVolume](ctx, d.client, kube.Volumes, o.Key())
	if err != nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.Name == "" {
		return nil, err
	}
	ref := volume.Spec.ClaimRef
	claim, err := d.client.Get(ctx, kube.Claims, types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, kube.Detail{})
	if errors.Is(err, kube.ErrNotFound) || (err == nil && ref.UID != "" && ref.UID != claim.UID) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return []v1alpha1.Blocker{{Kind: kube.Claims.Kind, Namespace: ref.Namespace, Name: ref.Name,
		Message: "claims the volume; delete it, and Kubernetes releases the volume"}}, nil
}

// node names the node whose kubelet a terminating Pod waits for.
func (d *Diagnoser) node(ctx context.Context, pod *kube.Object) []v1alpha1.Blocker {
	if !pod.Terminating() || pod.GraceSeconds == 0 {
		return nil
	}
	facts, _ := d.pods(ctx, pod.Namespace)
	name := facts.nodes[pod.UID]
	if name == "" { // The account may be able to get this Pod and not to list.
		read, err := kube.GetAs[corev1.Pod](ctx, d.client, kube.Pods, pod.Key())
		if err != nil || read.Spec.NodeName == "" {
			return nil
		}
		name = read.Spec.NodeName
	}
	node, err := remember(&d.memo, name, func() (*corev1.Node, error) {
		return kube.GetAs[corev1.Node](ctx, d.client, kube.Nodes, types.NamespacedName{Name: name})
	})
	state := ""
	if errors.Is(err, kube.ErrNotFound) {
		state = ", but the node does not exist"
	} else if err == nil && !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) {
		state = ", but the node is not Ready"
	}
	return []v1alpha1.Blocker{{Kind: kube.Nodes.Kind, Name: name,
		Message: "its kubelet must confirm that Pod " + pod.Name + " has stopped" + state +
			"; if the machine is off for good, delete the Pod with gracePeriodSeconds: 0"}}
}
