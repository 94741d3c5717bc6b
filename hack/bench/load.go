package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	reportRatio("another tenant's named removal beside "+load, ours, kubectl, "kubectl patch without the load", 9)
}

func (r *rig) fairness() {
	costly := r.fill(20, configMapOf(600<<10, 0))
	rules := copies(130, func(name string) v1alpha1.Removal {
		return deletion(costly, name, where(fmt.Sprintf(`object.data.text.matches("[a-z]{50}b|%s")`, name)), standing)
	})
	r.beside("130 rules with a costly where", func() { r.createAll(rules) })
	check(r.client.DeleteAllOf(ctx, &v1alpha1.ResourceRemoval{}, client.InNamespace(costly)))
	before := r.cpuTime()
	time.Sleep(10 * time.Second)
	spent := r.cpuTime() - before
	report("CPU spent on those rules after they are deleted", round(spent).String(), "1s", spent < time.Second)

	crowded := r.fill(2500, deletes.create)
	aging := selected
	aging.OlderThan = "7d"
	r.restartOperator()
	r.beside("300 new rules", func() {
		r.createAll(copies(300, func(name string) v1alpha1.Removal { return deletion(crowded, name, aging, standing) }))
	})
	time.Sleep(20 * time.Second)
	reportMemory("300 standing rules over the same 2500 pending objects", r.peakMemory(), 256)

	flooded := r.fill(2000, finalizers.create)
	r.beside("2000 new removals", func() { each(2000, func(i int) error { return r.client.Create(ctx, named(flooded, i)) }) })
}

// rate returns the requests of one minute, less those of the lease and of the two scrapes.
func (r *rig) rate() int {
	count := func() int { return r.requests() - r.requests("PUT") }
	before := count()
	time.Sleep(time.Minute)
	return count() - before
}

func (r *rig) waiting() {
	idle, impatient := r.rate(), v1alpha1.CommonSpec{Timeout: "1s"}
	namespace := r.fill(300, func(r *rig, meta metav1.ObjectMeta) error {
		return r.client.Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: "away", Containers: []corev1.Container{{Name: "main", Image: "app"}}}})
	})
	pod := deletion(namespace, "pod", v1alpha1.Selection{Name: objectName(0)}, v1alpha1.CommonSpec{})
	pod.Spec.Target.Kind = "Pod"
	check(r.client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "away"}}))
	before := r.requests() - r.requests("PUT")
	check(r.client.Create(ctx, pod))
	time.Sleep(40 * time.Second)
	spent := r.requests() - r.requests("PUT") - before - idle*2/3
	report("requests while waiting 40 s for one Pod among 300", strconv.Itoa(spent), "20", spent <= 20)
	check(r.client.Delete(ctx, pod))

	containers := copies(20, func(name string) v1alpha1.Removal {
		stuck := r.fill(1, (*rig).createHeld)
		check(r.client.Delete(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: stuck}}))
		return &v1alpha1.FinalizerRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: "excise-system", Name: name}, Spec: v1alpha1.FinalizerRemovalSpec{
			Target:     v1alpha1.Target{APIVersion: "v1", Kind: "Namespace", Selection: v1alpha1.Selection{Name: stuck}},
			Finalizers: []string{"other.example.com/*"}, IncludeContents: true, CommonSpec: impatient,
		}}
	})
	r.createAll(containers)
	namespace = r.fill(2000, finalizers.create)
	time.Sleep(3 * time.Minute)
	spent = r.rate() - idle
	report("requests in the fourth minute of 20 stalled namespaces with includeContents", strconv.Itoa(spent), "100", spent <= 100)
	check(r.client.DeleteAllOf(ctx, &v1alpha1.FinalizerRemoval{}, client.InNamespace("excise-system")))

	each(2000, func(i int) error {
		return r.client.Create(ctx, deletion(namespace, objectName(i), v1alpha1.Selection{Name: objectName(i)}, impatient))
	})
	time.Sleep(2 * time.Minute)
	spent = (r.rate() - idle) / 60
	report("requests a second in the third minute of 2000 stalled removals", strconv.Itoa(spent), "40", spent <= 40)
}

// cpuTime is what the operator has used so far. It needs Linux, whose clock ticks are hundredths of a second.
func (r *rig) cpuTime() time.Duration {
	_, after, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.operator.PID())))), ") ")
	fields := strings.Fields(after)
	return time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12]))) * 10 * time.Millisecond
}
