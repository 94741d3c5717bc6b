package diagnose

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// use is one workload's reference to a Secret.
type use struct {
	reference
	by v1alpha1.ObjectReference
}

// workload is what is kept of a Pod or of an object with a Pod template.
type workload struct {
	ref        v1alpha1.ObjectReference
	controller *metav1.OwnerReference
	references []reference
}

// usesOf returns the uses of a Secret. Its namespace is listed once in a pass, for all Secrets.
func (d *Diagnoser) usesOf(ctx context.Context, secret *kube.Object) ([]use, error) {
	index, err := remember(&d.memo, secret.Namespace, func() (map[string][]use, error) {
		workloads, err := listWorkloads(ctx, d.client, secret.Namespace)
		return indexUses(workloads), err
	})
	if kube.Failed(err, v1alpha1.ReasonForbidden) {
		err = kube.Failf(v1alpha1.ReasonForbidden, "cannot check who uses it, which ifInUse: Remove would not need: %v", err)
	}
	return index[secret.Name], err
}

func listWorkloads(ctx context.Context, client *kube.Client, namespace string) ([]workload, error) {
	listers := []func(context.Context, *kube.Client, string) ([]workload, error){
		lister(kube.Pods, func(p *corev1.Pod) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &p.ObjectMeta, unless(Finished(p), &p.Spec)
		}),
		lister(kube.Deployments, func(d *appsv1.Deployment) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &d.ObjectMeta, &d.Spec.Template.Spec
		}),
		lister(kube.StatefulSets, func(s *appsv1.StatefulSet) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &s.ObjectMeta, &s.Spec.Template.Spec
		}),
		lister(kube.DaemonSets, func(d *appsv1.DaemonSet) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &d.ObjectMeta, &d.Spec.Template.Spec
		}),
		lister(kube.ReplicaSets, func(r *appsv1.ReplicaSet) (*metav1.ObjectMeta, *corev1.PodSpec) {
			// A Deployment keeps the ReplicaSets of old revisions, which start no Pod.
			return &r.ObjectMeta, unless(metav1.GetControllerOfNoCopy(r) != nil, &r.Spec.Template.Spec)
		}),
		lister(kube.Jobs, func(j *batchv1.Job) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &j.ObjectMeta, unless(jobFinished(j), &j.Spec.Template.Spec)
		}),
		lister(kube.CronJobs, func(c *batchv1.CronJob) (*metav1.ObjectMeta, *corev1.PodSpec) {
			return &c.ObjectMeta, &c.Spec.JobTemplate.Spec.Template.Spec
		}),
	}
	found, errs := make([][]workload, len(listers)), make([]error, len(listers))
	var group errgroup.Group
	for i, list := range listers {
		group.Go(func() error {
			found[i], errs[i] = list(ctx, client, namespace)
			return nil
		})
	}
	_ = group.Wait() // The errors are taken in order, so that the message is the same at each retry.
	return slices.Concat(found...), cmp.Or(errs...)
}

func lister[T any](r kube.Resource, parts func(*T) (*metav1.ObjectMeta, *corev1.PodSpec),
) func(context.Context, *kube.Client, string) ([]workload, error) {
	return func(ctx context.Context, client *kube.Client, namespace string) ([]workload, error) {
		var found []workload
		err := kube.ListAs(ctx, client, r, namespace, func(o *T) {
			meta, spec := parts(o)
			found = append(found, workload{
				ref:        v1alpha1.ObjectReference{Kind: r.Kind, Namespace: namespace, Name: meta.Name, UID: meta.UID},
				controller: metav1.GetControllerOf(meta), references: referencesIn(spec),
			})
		})
		return found, err
	}
}

func unless(done bool, spec *corev1.PodSpec) *corev1.PodSpec {
	if done {
		return nil
	}
	return spec
}

func jobFinished(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

// indexUses groups references by Secret, each under the workload at the top of its chain of controllers.
func indexUses(workloads []workload) map[string][]use {
	controllers := make(map[types.UID]*metav1.OwnerReference, len(workloads))
	for _, w := range workloads {
		controllers[w.ref.UID] = w.controller
	}
	index, seen := map[string][]use{}, map[use]bool{}
	for _, w := range workloads {
		top := w.ref
		for range 2 { // A Pod, its ReplicaSet or Job, and their Deployment or CronJob.
			if owner := controllers[top.UID]; owner != nil {
				top.Kind, top.Name, top.UID = owner.Kind, owner.Name, owner.UID
			}
			if top.Kind != kube.ReplicaSets.Kind && top.Kind != kube.Jobs.Kind {
				break
			}
		}
		for _, ref := range w.references {
			if u := (use{ref, top}); !seen[u] {
				seen[u] = true
				index[ref.secret] = append(index[ref.secret], u)
			}
		}
	}
	return index
}
