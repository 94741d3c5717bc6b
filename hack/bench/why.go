package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

func (r *rig) why(namespace, configMap, wanted string) time.Duration {
	took, found := r.plugin("why", "configmap/"+configMap, "-n", namespace, "-o", "json")
	if !strings.Contains(found, wanted) {
		check(fmt.Errorf("why did not find %s", wanted))
	}
	return took
}
