package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
)

const samples = 21

func named(namespace string, i int) v1alpha1.Removal {
	return finalizers.removal(namespace, objectName(i), v1alpha1.Selection{Name: objectName(i)})
}

func standingRule(namespace, name string) *v1alpha1.FinalizerRemoval {
	rule := finalizerRemoval(namespace, name, selected)
	rule.Spec.Mode, rule.Spec.TerminatingFor = v1alpha1.ModeContinuous, "0s"
	return rule
}

// watchConfigMaps starts from whatever the server has cached. A watch that names no version waits for the cache to
// catch up, and on an etcd without progress notices it then ends with an error.
func (r *rig) watchConfigMaps(namespace string) watch.Interface {
	return must(r.client.Watch(ctx, &corev1.ConfigMapList{}, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}))
}

// untilGone deletes a ConfigMap, and times how long a rule takes to let it go.
func (r *rig) untilGone(watcher watch.Interface, namespace, name string) time.Duration {
	return timed(func() {
		check(r.client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}))
		for event := range watcher.ResultChan() {
			if event.Type == watch.Deleted {
				return
			}
			if event.Type == watch.Error {
				check(apierrors.FromObject(event.Object))
			}
		}
		check(errors.New("the watch on the ConfigMaps ended"))
	})
}

func (r *rig) latency() {
	forKubectl, forNamed, forRule := r.fill(samples, finalizers.create), r.fill(2*samples, finalizers.create), r.fill(samples, (*rig).createHeld)
	r.remove(standingRule(forRule, "rule"), 0)
	watcher := r.watchConfigMaps(forRule)
	defer watcher.Stop()
	var kubectl, alone, standing []time.Duration
	for i := range samples {
		kubectl = append(kubectl, r.kubectlPatch(types.NamespacedName{Namespace: forKubectl, Name: objectName(i)}))
		alone = append(alone, r.remove(named(forNamed, i), 1))
		standing = append(standing, r.untilGone(watcher, forRule, objectName(i)))
	}
	reportRatio("one named removal, create to Ready", alone, kubectl, "kubectl patch", 1)
	reportRatio("a standing rule, object due to object gone", standing, kubectl, "kubectl patch", 1)

	crowded := r.fill(10000, finalizers.create)
	bulk := make(chan time.Duration, 1)
	go func() { bulk <- r.remove(finalizers.removal(crowded, "bulk", selected), 10000) }()
	var beside []time.Duration
	for i := 0; i < samples && len(bulk) == 0; i++ {
		time.Sleep(300 * time.Millisecond)
		beside = append(beside, r.remove(named(forNamed, samples+i), 1))
	}
	reportRatio("one named removal during a 10000-object run", beside, []time.Duration{<-bulk}, "that run", 0.1)
}

func (r *rig) manyNamed() {
	const few, many = 100, 1000
	perRemoval, requests := map[int][]time.Duration{}, 0
	batch := func(n int) {
		namespace := r.fill(n, finalizers.create)
		removals := make([]v1alpha1.Removal, n)
		for i := range removals {
			removals[i] = named(namespace, i)
		}
		before := r.requests()
		perRemoval[n] = append(perRemoval[n], r.removeAll(removals, 1)/time.Duration(n))
		time.Sleep(time.Second) // The last events are sent.
		requests = r.requests() - before
	}
	for range *rounds {
		batch(few)
		batch(many)
	}
	reportRatio("time for each of 1000 named removals applied at once", perRemoval[many], perRemoval[few], "each of 100", 1.25)
	report("requests for each of them", fmt.Sprintf("%.1f", float64(requests)/many), "none set", true)

	for i := range 50 {
		r.remove(standingRule(r.namespace(), objectName(i)), 0)
	}
	// Only the lease is written with PUT. A scrape makes two POSTs of its own, to check its token.
	writes := func() int { return r.requests(http.MethodPost, http.MethodPatch, http.MethodDelete) }
	time.Sleep(2 * time.Second)
	before := writes()
	time.Sleep(time.Minute)
	quiet := writes() - before - 2
	report(fmt.Sprintf("writes in a quiet minute, with %d finished removals and 50 rules", *rounds*(few+many)), fmt.Sprint(quiet, " besides the lease"), "0", quiet == 0)
}
