package main

import (
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/hack/localcluster"
)

// impactCost measures what it costs to know what goes with a delete.
func (r *rig) impactCost() {
	forKubectl, forPlugin, forOperator := r.fill(samples, deletes.create), r.fill(samples, deletes.create), r.fill(samples, deletes.create)
	var kubectl, plugin, operator []time.Duration
	for i := range samples {
		name := objectName(i)
		kubectl = append(kubectl, timed(func() { must(r.Run("", "kubectl", "delete", "configmap", name, "-n", forKubectl)) }))
		took, _ := r.plugin("delete", "configmap", name, "-n", forPlugin, "--yes")
		plugin = append(plugin, took)
		operator = append(operator, r.remove(deletes.removal(forOperator, name, v1alpha1.Selection{Name: name}), 1))
	}
	reportRatio("a named delete by the plugin", plugin, kubectl, "kubectl delete", 3)
	reportRatio("a named delete by the operator", operator, kubectl, "kubectl delete", 3)
	r.slowRule()
	r.manyNamespaces()
}

// slowRule counts the requests of a standing rule that deletes once a second, as an account with few rights.
func (r *rig) slowRule() {
	const seconds = 15
	namespace := r.namespace()
	kubectl := func(args ...string) { must(r.Run("", "kubectl", append(args, "-n", namespace)...)) }
	kubectl("create", "serviceaccount", "few")
	kubectl("create", "role", "few", "--verb=get,list,watch,delete", "--resource=configmaps")
	kubectl("create", "rolebinding", "few", "--role=few", "--serviceaccount="+namespace+":few")
	for _, account := range []string{"", "few"} {
		rule := deletes.removal(namespace, "rule"+account, selected)
		rule.GetCommonSpec().Mode, rule.GetCommonSpec().ServiceAccountName = v1alpha1.ModeContinuous, account
		r.remove(rule, 0)
		before, refusedBefore := r.requests(http.MethodGet), r.refusals()
		for i := range seconds {
			meta := metav1.ObjectMeta{Namespace: namespace, Name: objectName(i), Labels: map[string]string{"bench": "yes"}}
			check(deletes.create(r, meta))
			time.Sleep(time.Second)
		}
		reads, refused := r.requests(http.MethodGet)-before, r.refusals()-refusedBefore
		if account == "" {
			each := float64(reads) / seconds
			report("reads for each delete of a rule that deletes once a second, its first look included", fmt.Sprintf("%.1f", each), "10", each <= 10)
		} else {
			report(fmt.Sprintf("refusals in %d such deletes, for an account with few rights", seconds), fmt.Sprint(refused), "10", refused <= 10)
		}
		check(r.client.Delete(ctx, rule))
	}
}

func (r *rig) manyNamespaces() {
	const count = 200
	each(count, func(i int) error {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("preview-", i), Labels: map[string]string{"preview": "yes"}}
		return r.client.Create(ctx, &corev1.Namespace{ObjectMeta: meta})
	})
	preview := &v1alpha1.ResourceRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: localcluster.Namespace, Name: "previews"}}
	preview.Spec.DryRun, preview.Spec.MaxTargets = true, count
	preview.Spec.Target = v1alpha1.Target{APIVersion: "v1", Kind: "Namespace"}
	preview.Spec.Target.Selector = &v1alpha1.LabelSelector{MatchLabels: map[string]v1alpha1.LabelValue{"preview": "yes"}}
	before := r.requests(http.MethodGet)
	took := r.remove(preview, count)
	reads := r.requests(http.MethodGet) - before
	report(fmt.Sprintf("reads to preview the delete of %d namespaces", count), fmt.Sprintf("%d, in %s", reads, round(took)), "400", reads <= 400)
}
