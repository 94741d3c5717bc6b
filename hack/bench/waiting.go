package main

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
)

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
