package usage

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// tier says how usual the right to list a kind of referrer is, and so whether a check may go on without it.
type tier int

const (
	// tierWorkload has Pods and what starts them.
	tierWorkload tier = iota
	// tierEdit has the other kinds that the built-in edit role may list.
	tierEdit
	// tierAdmin has those that it may not.
	tierAdmin
)

// referrer is a built-in kind whose objects can name others.
type referrer struct {
	resource kube.Resource
	tier     tier
	to       []string
	read     func(*kube.Object) (references, error)
}

var (
	fromPodSpec = []string{secret, configMap, claim, account}
	referrers   = []referrer{
		{kube.Pods, tierWorkload, fromPodSpec, reader((*references).pod)},
		{kube.Deployments, tierWorkload, fromPodSpec, reader((*references).deployment)},
		{kube.StatefulSets, tierWorkload, fromPodSpec, reader((*references).statefulSet)},
		{kube.DaemonSets, tierWorkload, fromPodSpec, reader((*references).daemonSet)},
		{kube.ReplicaSets, tierWorkload, fromPodSpec, reader((*references).replicaSet)},
		{kube.Jobs, tierWorkload, fromPodSpec, reader((*references).job)},
		{kube.CronJobs, tierWorkload, fromPodSpec, reader((*references).cronJob)},
		{kube.ReplicationControllers, tierEdit, fromPodSpec, reader((*references).replicationController)},
		{kube.ServiceAccounts, tierEdit, []string{secret}, reader((*references).serviceAccount)},
		{kube.Ingresses, tierEdit, []string{secret}, reader((*references).ingress)},
		{kube.Claims, tierEdit, []string{claim}, reader((*references).claim)},
		{kube.PodTemplates, tierAdmin, fromPodSpec, reader((*references).podTemplate)},
		{kube.RoleBindings, tierAdmin, []string{account}, reader((*references).binding)},
		{kube.ClusterRoleBindings, tierAdmin, []string{account}, reader((*references).binding)},
		{kube.Volumes, tierAdmin, []string{secret}, reader((*references).persistentVolume)},
		{kube.StorageClasses, tierAdmin, []string{secret}, reader((*references).storageClass)},
	}
)

func reader[T any](collect func(*references, *T)) func(*kube.Object) (references, error) {
	return func(o *kube.Object) (found references, err error) {
		typed, err := kube.BodyAs[T](o)
		if err == nil {
			collect(&found, typed)
		}
		return found, err
	}
}

func (kind referrer) list(ctx context.Context, r *inventory.Reader, namespace string) ([]consumer, error) {
	return inventory.Collect(ctx, r, kind.resource, namespace, func(o *kube.Object) (c consumer, err error) {
		c = consumer{ref: kind.resource.Ref(o), controller: o.Controller()}
		c.references, err = kind.read(o)
		return c, err
	})
}

// consumer is what is kept of an object of a referring kind.
type consumer struct {
	ref        v1alpha1.ObjectReference
	controller *metav1.OwnerReference
	references references
}

// use is a reference, under the object that a person would change to end it.
type use struct {
	reference
	by v1alpha1.ObjectReference
	// outdated is true when only what by has started has the reference, and not its template.
	outdated bool
}

// unlisted is a kind of referrer that could not be listed.
type unlisted struct {
	referrer
	err error
}

// useIndex has the uses of one kind's objects in one namespace.
type useIndex struct {
	byName    map[string][]use
	templated []use
	unlisted  []unlisted
}

// usesOf returns the uses of an object. Each kind that can refer to it is listed once for all objects.
func (ch *Checker) usesOf(ctx context.Context, r kube.Resource, o *kube.Object) ([]use, []unlisted) {
	if r.Group != "" {
		return nil, nil
	}
	index, _ := inventory.Remember(ch.reader, r.Kind+"/"+o.Namespace, func() (useIndex, error) {
		kinds := slices.DeleteFunc(slices.Clone(referrers), func(kind referrer) bool { return !slices.Contains(kind.to, r.Kind) })
		found, errs := make([][]consumer, len(kinds)), make([]error, len(kinds))
		var group sync.WaitGroup
		for i, kind := range kinds {
			group.Go(func() { found[i], errs[i] = kind.list(ctx, ch.reader, o.Namespace) })
		}
		group.Wait()
		index := indexUses(slices.Concat(found...), r.Kind, o.Namespace)
		for i, err := range errs { // In order, so that the message is the same at each retry.
			if err != nil {
				index.unlisted = append(index.unlisted, unlisted{kinds[i], err})
			}
		}
		return index, nil
	})
	return index.of(o.Name), index.unlisted
}

func (i useIndex) of(name string) []use {
	uses := slices.Clone(i.byName[name])
	for _, u := range i.templated {
		if u.names.MatchString(name) {
			uses = append(uses, u)
		}
	}
	return uses
}

// indexUses files each reference under the workload at the top of its chain of controllers.
func indexUses(consumers []consumer, kind, namespace string) useIndex {
	byUID := make(map[types.UID]consumer, len(consumers))
	for _, c := range consumers {
		byUID[c.ref.UID] = c
	}
	index, seen := useIndex{byName: map[string][]use{}}, map[use]bool{}
	for _, c := range consumers {
		top := topOf(c, byUID)
		for _, ref := range c.references {
			if ref.kind != kind || (ref.namespace != "" && ref.namespace != namespace) {
				continue
			}
			u := use{reference: ref, by: top}
			if owner, listed := byUID[top.UID]; ref.ephemeral {
				u.by = c.ref
			} else if listed {
				u.outdated = !slices.ContainsFunc(owner.references, func(own reference) bool {
					return own.kind == kind && (own.name == ref.name && own.key == ref.key || own.names != nil && own.names.MatchString(ref.name))
				})
			}
			switch {
			case seen[u]:
			case u.names != nil:
				index.templated = append(index.templated, u)
			default:
				index.byName[u.name] = append(index.byName[u.name], u)
			}
			seen[u] = true
		}
	}
	return index
}

// topOf climbs from a Pod to its ReplicaSet or Job, and from those to their Deployment or CronJob.
func topOf(c consumer, byUID map[types.UID]consumer) v1alpha1.ObjectReference {
	top := c.ref
	for _, steps := range [][]string{{kube.Pods.Kind}, {kube.ReplicaSets.Kind, kube.Jobs.Kind}} {
		if owner := byUID[top.UID].controller; owner != nil && slices.Contains(steps, top.Kind) {
			top.APIVersion, top.Kind, top.Name, top.UID = owner.APIVersion, owner.Kind, owner.Name, owner.UID
		}
	}
	return top
}
