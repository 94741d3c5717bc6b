package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
)

// These groups put loads on the operator that must not take it from other tenants, or past its memory limit.

func deletion(namespace, name string, which v1alpha1.Selection, spec v1alpha1.CommonSpec) *v1alpha1.ResourceRemoval {
	return &v1alpha1.ResourceRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.ResourceRemovalSpec{Target: configMaps(which), CommonSpec: spec}}
}

func copies(n int, build func(name string) v1alpha1.Removal) []v1alpha1.Removal {
	removals := make([]v1alpha1.Removal, n)
	for i := range removals {
		removals[i] = build("load-" + strconv.Itoa(i))
	}
	return removals
}

func (r *rig) createAll(removals []v1alpha1.Removal) {
	each(len(removals), func(i int) error { return r.client.Create(ctx, removals[i]) })
}

func configMapOf(data, annotation int) func(*rig, metav1.ObjectMeta) error {
	return func(r *rig, meta metav1.ObjectMeta) error {
		meta.Annotations = map[string]string{"bench.example.com/note": strings.Repeat("a", annotation)}
		return r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"text": strings.Repeat("a", data)}})
	}
}

func where(expression string) v1alpha1.Selection {
	which := selected
	which.Where = expression
	return which
}

var (
	previewing = v1alpha1.CommonSpec{MaxTargets: 1000, DryRun: true}
	standing   = v1alpha1.CommonSpec{Mode: v1alpha1.ModeContinuous}
)

func (r *rig) largeObjects() {
	namespace := r.fill(200, configMapOf(900_000, 0))
	r.removeAll(copies(3, func(name string) v1alpha1.Removal {
		return deletion(namespace, name, where(`has(object.data.text)`), previewing)
	}), 200)
	reportMemory("three runs with where over 200 ConfigMaps of 900 KB", r.peakMemory(), 256)

	namespace = r.fill(500, configMapOf(0, 250_000))
	r.restartOperator()
	r.removeAll(copies(2, func(name string) v1alpha1.Removal { return deletion(namespace, name, selected, previewing) }), 500)
	reportMemory("two runs over 500 ConfigMaps with a 250 kB annotation", r.peakMemory(), 256)
}

// besideLimit is one second, on a machine where kubectl patch takes 110 ms.
const besideLimit = 9

// beside reports how long another tenant's named removal takes under a load, against kubectl patch without it.
func (r *rig) beside(load string, start func()) {
	const tries = 5
	namespace := r.fill(2*tries, finalizers.create)
	var kubectl, ours []time.Duration
	for i := range tries {
		kubectl = append(kubectl, r.kubectlPatch(client.ObjectKey{Namespace: namespace, Name: objectName(tries + i)}))
	}
	start()
	for i := range tries {
		ours = append(ours, r.remove(named(namespace, i), 1))
	}
	reportRatio("another tenant's named removal beside "+load, ours, kubectl, "kubectl patch without the load", besideLimit)
}

// churn has a namespace's objects change a hundred times a second, and returns once that has gone on for a while.
func (r *rig) churn(namespace string, n int) (stop func()) {
	ticker, stopping, done := time.NewTicker(10*time.Millisecond), make(chan struct{}), make(chan error)
	go func() {
		var err error
		for i := 0; ; i++ {
			select {
			case <-ticker.C:
				_, failure := r.Clientset.CoreV1().ConfigMaps(namespace).Patch(ctx, objectName(i%n), types.MergePatchType,
					fmt.Appendf(nil, `{"data":{"round":"%d"}}`, i), metav1.PatchOptions{})
				err = cmp.Or(err, failure)
			case <-stopping:
				done <- err
				return
			}
		}
	}()
	time.Sleep(5 * time.Second)
	return func() {
		close(stopping)
		check(<-done)
	}
}

func (r *rig) fairness() {
	costly := r.fill(20, configMapOf(600<<10, 0))
	rules := copies(130, func(name string) v1alpha1.Removal {
		return deletion(costly, name, where(fmt.Sprintf(`object.data.text.matches("[a-z]{50}b|%s")`, name)), standing)
	})
	r.beside("130 rules with a costly where", func() { r.createAll(rules) })
	check(r.client.DeleteAllOf(ctx, &v1alpha1.ResourceRemoval{}, client.InNamespace(costly)))
	before := cpuTime(r.operator.PID())
	time.Sleep(10 * time.Second)
	spent := cpuTime(r.operator.PID()) - before
	report("CPU spent on those rules after they are deleted", round(spent).String(), "1s", spent < time.Second)

	crowded := r.fill(2500, deletes.create)
	aging := selected
	aging.OlderThan = "7d"
	r.restartOperator()
	r.beside("300 new rules", func() {
		r.createAll(copies(300, func(name string) v1alpha1.Removal { return deletion(crowded, name, aging, standing) }))
	})
	time.Sleep(20 * time.Second)
	var stop func()
	r.beside("300 busy rules", func() { stop = r.churn(crowded, 2500) })
	stop()
	reportMemory("300 standing rules over the same 2500 pending objects", r.peakMemory(), 256)

	flooded := r.fill(2000, finalizers.create)
	r.beside("2000 new removals", func() { each(2000, func(i int) error { return r.client.Create(ctx, named(flooded, i)) }) })
}
