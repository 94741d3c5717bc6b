package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/hack/localcluster"
	"excise.dev/excise/internal/status"
)

// shape is a way in which many objects hang together.
type shape struct {
	name    string
	objects int
	// ownerOf gives the number of the owner of each object but the first. Without it, the namespace is what is deleted.
	ownerOf func(i int) int
}

// expense is what one command took.
type expense struct {
	command   string
	times     []time.Duration
	mebibytes int
}

const byOperator = "the operator's preview"

// tenfold compares what each shape costs with what a tenth of it does.
func (r *rig) tenfold() {
	r.stopControllers()
	for _, s := range []shape{
		{"a namespace of %d objects", 10 * *size, nil},
		{"a chain of %d owners", *size, func(i int) int { return i - 1 }},
		{"one owner of %d", 5 * *size, func(int) int { return 0 }},
	} {
		small, large := r.costs(s, s.objects/10), r.costs(s, s.objects)
		for i, c := range large {
			measure := c.command + ", " + fmt.Sprintf(s.name, s.objects)
			reportRatio(measure, c.times, small[i].times, "a tenth", 10)
			ratio := float64(c.mebibytes) / float64(small[i].mebibytes)
			report("its peak RSS", fmt.Sprintf("%d MiB against %d: %.2f ×", c.mebibytes, small[i].mebibytes, ratio), "10 ×", ratio <= 10)
			if c.command == byOperator {
				reportMemory(measure, c.mebibytes, 256)
			}
		}
	}
}

// costs previews the delete of n objects, and then asks why they are stuck.
func (r *rig) costs(s shape, n int) (costs []expense) {
	namespace := r.namespace()
	defer func() {
		all := map[string][]byte{"key": etcdKey("configmaps", namespace, ""), "range_end": etcdKey("configmaps", namespace, "~")}
		check(r.etcd("deleterange", all))
	}()
	preview := &v1alpha1.ResourceRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "preview"}}
	preview.Spec.DryRun, preview.Spec.Target = true, configMaps(v1alpha1.Selection{Name: objectName(0)})
	top, along := "configmap/"+objectName(0), n-1
	if s.ownerOf == nil {
		preview.Namespace, top, along = localcluster.Namespace, "namespace/"+namespace, n
		preview.Spec.Target = v1alpha1.Target{APIVersion: "v1", Kind: "Namespace", Selection: v1alpha1.Selection{Name: namespace}}
	}

	r.store(namespace, s, n, false)
	costs = append(costs, r.costOf(namespace, fmt.Sprintf(`"ConfigMap": %d`, along), "delete", top, "--dry-run", "-o", "json"))
	r.restartOperator()
	took := timed(func() { r.awaitPreview(preview) })
	costs = append(costs, expense{byOperator, []time.Duration{took}, r.peakMemory()})
	if ready := status.Ready(&preview.Status); ready.Reason == string(v1alpha1.ReasonTooLarge) {
		report(byOperator+", "+fmt.Sprintf(s.name, n), "refused: "+ready.Message, "a preview or a refusal", true)
	} else if impact := preview.Status.Results[0].Impact; impact.Total() != along {
		check(fmt.Errorf("the operator's preview counts %d objects, not %d", impact.Total(), along))
	}
	check(r.client.Delete(ctx, preview))

	r.store(namespace, s, n, true)
	if s.ownerOf == nil {
		check(r.Clientset.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
	}
	return append(costs,
		r.costOf(namespace, held[0], "why", top),
		r.costOf(namespace, objectName(n-1), "why", top, "-o", "json"),
		r.costOf(namespace, held[0], "stuck", "--older-than", "0s"))
}

// awaitPreview creates a removal, and reads it until it is Ready or too large.
func (r *rig) awaitPreview(removal *v1alpha1.ResourceRemoval) {
	check(r.client.Create(ctx, removal))
	check(wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		err := r.client.Get(ctx, types.NamespacedName{Namespace: removal.Namespace, Name: removal.Name}, removal)
		ready := status.Ready(&removal.Status)
		return ready.Status == metav1.ConditionTrue || ready.Reason == string(v1alpha1.ReasonTooLarge), err
	}))
}

// costOf runs the plugin, which must print what is wanted.
func (r *rig) costOf(namespace, wanted string, args ...string) expense {
	c := expense{command: "`" + strings.Join(slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.Contains(arg, "/") }), " ") + "`"}
	for range *rounds {
		var output, errs strings.Builder
		cmd := exec.Command(filepath.Join(r.Root, "bin", "kubectl-excise"), append(args, "-n", namespace)...)
		cmd.Env, cmd.Stdout, cmd.Stderr = r.Env(), &output, &errs
		c.times = append(c.times, timed(func() { c.mebibytes = max(c.mebibytes, runForPeak(cmd)) }))
		if !strings.Contains(output.String(), wanted) {
			fmt.Fprint(os.Stderr, &errs)
			check(fmt.Errorf("%s did not print %s", c.command, wanted))
		}
	}
	return c
}

// store makes the ConfigMaps of a shape. When terminating, they are as the garbage collector leaves them: each owner waits
// in the foreground, and the others for their finalizers.
func (r *rig) store(namespace string, s shape, n int, terminating bool) {
	now := metav1.Now()
	uid := func(i int) types.UID { return types.UID(fmt.Sprintf("%024d%012d", r.namespaces, i)) }
	r.putAllInEtcd("configmaps", namespace, n, func(i int) client.Object {
		o := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: objectName(i), UID: uid(i), CreationTimestamp: now, Finalizers: held[:1],
			Labels: map[string]string{"bench": "yes"}, ManagedFields: createdByBench(now),
		}}
		if s.ownerOf != nil && i > 0 {
			o.OwnerReferences = []metav1.OwnerReference{{
				APIVersion: "v1", Kind: "ConfigMap", Name: objectName(s.ownerOf(i)), UID: uid(s.ownerOf(i)), BlockOwnerDeletion: new(true),
			}}
		}
		if terminating {
			o.DeletionTimestamp, o.DeletionGracePeriodSeconds = &now, new(int64(0))
		}
		if terminating && s.ownerOf != nil && i <= s.ownerOf(n-1) {
			o.Finalizers = []string{metav1.FinalizerDeleteDependents}
		}
		return o
	})
	r.awaitQuiet()
}

func createdByBench(at metav1.Time) []metav1.ManagedFieldsEntry {
	const fields = `{"f:metadata":{"f:finalizers":{".":{},"v:\"bench.example.com/a\"":{}},"f:labels":{".":{},"f:bench":{}}}}`
	return []metav1.ManagedFieldsEntry{{
		Manager: "bench", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: &at,
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(fields),
	}}
}
