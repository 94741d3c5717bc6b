package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
)

func (r *rig) secretMemory() {
	crowded := r.fill(10000, secretOf(8<<10))
	r.restartOperator()
	time.Sleep(5 * time.Second)
	reportMemory("idle", r.peakMemory(), 64)
	r.remove(keys.removal(crowded, "one", v1alpha1.Selection{Name: objectName(5000)}), 1)
	reportMemory("changing one Secret among 10000 of 8 KiB", r.peakMemory(), 64)

	r.remove(keys.removal(r.fill(2000, secretOf(256<<10)), "large", selected), 2000)
	reportMemory("changing 2000 Secrets of 256 KiB", r.peakMemory(), 256)
}

func (r *rig) watchMemory() {
	namespace := r.fill(100000, (*rig).createHeld)
	aside := standingRule(namespace, "aside")
	aside.Spec.Target.Selector = &v1alpha1.LabelSelector{MatchLabels: map[string]v1alpha1.LabelValue{"bench": "no"}}
	r.remove(aside, 0)
	reportMemory("a standing rule whose selector matches none of 100000 objects", r.peakMemory(), 64)

	r.remove(standingRule(namespace, "rule"), 0)
	victim := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: objectName(0)}}
	for check(r.client.Delete(ctx, victim)); r.client.Get(ctx, client.ObjectKeyFromObject(victim), victim) == nil; {
		time.Sleep(50 * time.Millisecond)
	}
	reportMemory("a standing rule that watches 100000 objects", r.peakMemory(), 256)

	// The worst case: every object is pending, and so has a timer.
	aging := &v1alpha1.ResourceRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "aging"},
		Spec: v1alpha1.ResourceRemovalSpec{Target: configMaps(selected), CommonSpec: v1alpha1.CommonSpec{Mode: v1alpha1.ModeContinuous}}}
	aging.Spec.Target.OlderThan = "7d"
	r.remove(aging, 0)
	reportMemory("a second rule for which all of those are pending", r.peakMemory(), 256)

	check(r.client.DeleteAllOf(ctx, &v1alpha1.FinalizerRemoval{}, client.InNamespace(namespace)))
	check(r.client.Delete(ctx, aging))
	r.restartOperator()
	tenth := r.remove(finalizers.removal(r.fill(10000, (*rig).createHeld), "tenth", selected), 10000)
	whole := finalizerRemoval(namespace, "whole", selected)
	reportRatio("a Once run of 100000 objects", []time.Duration{r.remove(whole, 99999)}, []time.Duration{10 * tenth}, "ten of 10000", 1.25)
	reportMemory("that run", r.peakMemory(), 256)
}
