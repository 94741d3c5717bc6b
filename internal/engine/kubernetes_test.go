package engine_test

import (
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// This file has the discovery and the controllers of the cluster in memory.

const (
	claim  = "PersistentVolumeClaim"
	volume = "PersistentVolume"
)

// verbs are in the order that marks a custom resource as one.
var verbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}

func typesOf(kinds ...string) (all []metav1.TypeMeta) {
	groups := map[string]string{"Deployment": "apps/", "Widget": "widget.example.com/"}
	for _, kind := range kinds {
		all = append(all, metav1.TypeMeta{APIVersion: groups[kind] + "v1", Kind: kind})
	}
	return all
}

func namespaced(kind string) bool { return kind != "Namespace" && kind != volume }

func (c *cluster) coreResources() (list metav1.APIResourceList) {
	for _, t := range c.kinds {
		if t.APIVersion == "v1" {
			resource := metav1.APIResource{Name: strings.ToLower(t.Kind) + "s", Kind: t.Kind, Namespaced: namespaced(t.Kind), Verbs: verbs}
			list.APIResources = append(list.APIResources, resource)
		}
	}
	return list
}

// groups gives the core group, or the others, which have one kind each.
func (c *cluster) groups(core bool) (list discoveryv2.APIGroupDiscoveryList) {
	add := func(name string, resources ...discoveryv2.APIResourceDiscovery) {
		list.Items = append(list.Items, discoveryv2.APIGroupDiscovery{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Versions: []discoveryv2.APIVersionDiscovery{{Version: "v1", Resources: resources}},
		})
	}
	var coreResources []discoveryv2.APIResourceDiscovery
	for _, t := range c.kinds {
		resource := discoveryv2.APIResourceDiscovery{
			Resource: strings.ToLower(t.Kind) + "s", ResponseKind: &metav1.GroupVersionKind{Kind: t.Kind}, Verbs: verbs,
			Scope: map[bool]discoveryv2.ResourceScope{true: discoveryv2.ScopeNamespace, false: discoveryv2.ScopeCluster}[namespaced(t.Kind)],
		}
		if t.APIVersion == "v1" {
			coreResources = append(coreResources, resource)
		} else if !core {
			add(t.GroupVersionKind().Group, resource)
		}
	}
	if core {
		add("", coreResources...)
	} else {
		add("batch") // A list without a group would be taken for a broken one.
	}
	return list
}

func deleteWith(o *item, policy metav1.DeletionPropagation) {
	switch {
	case o.DeletionTimestamp != nil:
	case policy == metav1.DeletePropagationOrphan:
		o.Finalizers = append(o.Finalizers, metav1.FinalizerOrphanDependents)
	case policy == metav1.DeletePropagationForeground:
		o.Finalizers = append(o.Finalizers, metav1.FinalizerDeleteDependents)
	}
	terminate(o)
}

func (i *item) ownedBy(uid types.UID) bool {
	return slices.ContainsFunc(i.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == uid })
}

// collect does at once all that the garbage collector and the volumes' provisioner would.
func (c *cluster) collect() {
	for again := c.onEnd != nil; again; {
		again = false
		all, byUID := c.sorted(), map[types.UID]*item{}
		for _, o := range all {
			byUID[o.UID] = o
		}
		for _, o := range all {
			if next := collected(o, byUID); next != nil {
				c.put(next)
				again = true
				break
			}
		}
	}
}

// collected returns an object's next version, or nil if no controller has anything to do to it.
func collected(o *item, byUID map[types.UID]*item) *item {
	carries := func(uid types.UID, finalizer string) bool {
		return byUID[uid] != nil && slices.Contains(byUID[uid].Finalizers, finalizer)
	}
	if o.Kind == volume && o.Spec.Policy == "Delete" && byUID[o.Spec.Claim.UID] == nil {
		o = o.copy()
		terminate(o)
		return o
	}
	var (
		staying    []metav1.OwnerReference
		orphaned   = slices.IndexFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return carries(r.UID, "orphan") })
		foreground bool
	)
	for _, ref := range o.OwnerReferences {
		waits := carries(ref.UID, metav1.FinalizerDeleteDependents)
		foreground = foreground || waits
		if byUID[ref.UID] != nil && !waits {
			staying = append(staying, ref)
		}
	}
	switch {
	case orphaned >= 0:
		o = o.copy()
		o.OwnerReferences = slices.Delete(o.OwnerReferences, orphaned, orphaned+1)
	case len(staying) > 0 && len(staying) < len(o.OwnerReferences):
		o = o.copy()
		o.OwnerReferences = staying
	case len(staying) == 0 && len(o.OwnerReferences) > 0 && o.DeletionTimestamp == nil:
		o = o.copy()
		deleteWith(o, map[bool]metav1.DeletionPropagation{true: metav1.DeletePropagationForeground}[foreground])
	case slices.ContainsFunc(o.Finalizers, isCollectors) && !hasDependents(o, byUID):
		o = o.copy()
		o.Finalizers = slices.DeleteFunc(o.Finalizers, isCollectors)
	default:
		return nil
	}
	return o
}

func isCollectors(finalizer string) bool {
	return finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents
}

func hasDependents(owner *item, byUID map[types.UID]*item) bool {
	for _, o := range byUID {
		if o.ownedBy(owner.UID) {
			return true
		}
	}
	return false
}
