package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// explainOne times why, with its search for the controller, in a namespace that is almost empty and in one that is full.
// The first is the harder case, since the search costs the same in both.
func (r *rig) explainOne() {
	kinds := strings.Join(strings.Fields(must(r.Run("", "kubectl", "api-resources", "--namespaced", "--verbs=list", "-o", "name"))), ",")
	for _, objects := range []int{1, *size} {
		namespace := r.fill(objects-1, deletes.create)
		held := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "held"}}
		held.Finalizers = []string{"bench.example.com/hold"}
		check(errors.Join(r.client.Create(ctx, held), r.client.Delete(ctx, held)))
		var ours, theirs []time.Duration
		for range *rounds {
			ours = append(ours, r.why(namespace, held.Name, `"controller"`))
			theirs = append(theirs, timed(func() { must(r.Run("", "kubectl", "get", kinds, "-n", namespace)) }))
		}
		reportRatio(fmt.Sprintf("kubectl excise why among %d objects", objects), ours, theirs, "one kubectl get of all kinds", 2)
	}
}

// explainChain times why on two chains of owners that were deleted in the foreground, one ten times the other.
func (r *rig) explainChain() {
	var times [2][]time.Duration
	for i, links := range []int{*size / 10, *size} {
		namespace, chain := r.namespace(), make([]*corev1.ConfigMap, links)
		for n := range chain {
			chain[n] = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: objectName(n)}}
			if n > 0 {
				chain[n].OwnerReferences = []metav1.OwnerReference{
					{APIVersion: "v1", Kind: "ConfigMap", Name: chain[n-1].Name, UID: chain[n-1].UID, BlockOwnerDeletion: new(true)}}
			}
			if n == links-1 {
				chain[n].Finalizers = []string{"bench.example.com/hold"}
			}
			check(r.client.Create(ctx, chain[n]))
		}
		r.awaitCollector(namespace)
		for _, link := range slices.Backward(chain) { // In any other order the collector may take the chain for a ring, and cut it.
			check(r.client.Delete(ctx, link, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		}
		for range *rounds {
			times[i] = append(times[i], r.why(namespace, chain[0].Name, chain[links-1].Name))
		}
	}
	reportRatio(fmt.Sprintf("kubectl excise why on a chain of %d owners", *size), times[1], times[0], "a tenth of them", 10)
}

// awaitCollector returns once the garbage collector has seen every ConfigMap so far. It lets an owner go whose
// dependents it has not seen.
func (r *rig) awaitCollector(namespace string) {
	orphan := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "orphan",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: "absent"}}}}
	check(r.client.Create(ctx, orphan))
	check(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		err := r.client.Get(ctx, client.ObjectKeyFromObject(orphan), orphan)
		return err != nil, client.IgnoreNotFound(err)
	}))
}

func (r *rig) why(namespace, configMap, wanted string) time.Duration {
	took, found := r.plugin("why", "configmap/"+configMap, "-n", namespace, "-o", "json")
	if !strings.Contains(found, wanted) {
		check(fmt.Errorf("why did not find %s", wanted))
	}
	return took
}
