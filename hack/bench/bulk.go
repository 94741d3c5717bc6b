package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"excise.dev/excise/api/v1alpha1"
)

// workload is one kind of bulk work: its objects, the bare client's write to each, and the removal that does the same.
type workload struct {
	name, resource string
	create         func(r *rig, meta metav1.ObjectMeta) error
	write          func(metadata.ResourceInterface, *metav1.PartialObjectMetadata) error
	removal        func(namespace, name string, which v1alpha1.Selection) v1alpha1.Removal
	// result is the least that is recorded of each object.
	result v1alpha1.Result
}

var (
	selected   = v1alpha1.Selection{Selector: &v1alpha1.LabelSelector{MatchLabels: map[string]v1alpha1.LabelValue{"bench": "yes"}}}
	held       = []string{"bench.example.com/a", "bench.example.com/b"}
	commonSpec = v1alpha1.CommonSpec{MaxTargets: v1alpha1.MaxTargetsOnce}
)

func configMaps(which v1alpha1.Selection) v1alpha1.Target {
	return v1alpha1.Target{APIVersion: "v1", Kind: "ConfigMap", Selection: which}
}

func guardedPatch(operations string) func(metadata.ResourceInterface, *metav1.PartialObjectMetadata) error {
	return func(objects metadata.ResourceInterface, o *metav1.PartialObjectMetadata) error {
		patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/uid","value":%q},%s]`, o.UID, operations)
		_, err := objects.Patch(ctx, o.Name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
}

func (r *rig) createHeld(meta metav1.ObjectMeta) error {
	meta.Finalizers = held
	return r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta})
}

var finalizers = workload{
	name: "finalizers", resource: "configmaps", result: v1alpha1.Result{Outcome: v1alpha1.OutcomeDeleted, Removed: held},
	create: func(r *rig, meta metav1.ObjectMeta) error {
		if err := r.createHeld(meta); err != nil {
			return err
		}
		return r.client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: meta})
	},
	write: guardedPatch(`{"op":"test","path":"/metadata/finalizers/1","value":"bench.example.com/b"},{"op":"remove","path":"/metadata/finalizers/1"},` +
		`{"op":"test","path":"/metadata/finalizers/0","value":"bench.example.com/a"},{"op":"remove","path":"/metadata/finalizers/0"}`),
	removal: func(namespace, name string, which v1alpha1.Selection) v1alpha1.Removal {
		return finalizerRemoval(namespace, name, which)
	},
}

func finalizerRemoval(namespace, name string, which v1alpha1.Selection) *v1alpha1.FinalizerRemoval {
	return &v1alpha1.FinalizerRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.FinalizerRemovalSpec{Target: configMaps(which), Finalizers: held, CommonSpec: commonSpec}}
}

var deletes = workload{
	name: "deletes", resource: "configmaps",
	result: v1alpha1.Result{
		Outcome: v1alpha1.OutcomeDeleted, Deletion: &v1alpha1.Deletion{Response: v1alpha1.ResponseStatus, Outcome: v1alpha1.OutcomeDeleted},
	},
	create: func(r *rig, meta metav1.ObjectMeta) error {
		return r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta})
	},
	write: func(objects metadata.ResourceInterface, o *metav1.PartialObjectMetadata) error {
		return objects.Delete(ctx, o.Name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &o.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	},
	removal: func(namespace, name string, which v1alpha1.Selection) v1alpha1.Removal {
		return &v1alpha1.ResourceRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: v1alpha1.ResourceRemovalSpec{Target: configMaps(which), CommonSpec: commonSpec}}
	},
}

var keys = workload{
	name: "key removals", resource: "secrets", result: v1alpha1.Result{Outcome: v1alpha1.OutcomeRemoved, Removed: []string{"old"}},
	create: secretOf(64),
	write:  guardedPatch(`{"op":"remove","path":"/data/old"}`),
	removal: func(namespace, name string, which v1alpha1.Selection) v1alpha1.Removal {
		return &v1alpha1.SecretKeyRemoval{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
			Spec: v1alpha1.SecretKeyRemovalSpec{Target: which, Keys: []string{"old"}, CommonSpec: commonSpec}}
	},
}

func secretOf(bytes int) func(*rig, metav1.ObjectMeta) error {
	data := map[string][]byte{"old": make([]byte, 32), "keep": make([]byte, bytes-32)}
	return func(r *rig, meta metav1.ObjectMeta) error {
		return r.client.Create(ctx, &corev1.Secret{ObjectMeta: meta, Data: data})
	}
}

func objectName(i int) string { return "object-" + strconv.Itoa(i) }

// fill returns a new namespace with n objects.
func (r *rig) fill(n int, create func(*rig, metav1.ObjectMeta) error) string {
	namespace := r.namespace()
	each(n, func(i int) error {
		return create(r, metav1.ObjectMeta{Namespace: namespace, Name: objectName(i), Labels: map[string]string{"bench": "yes"}})
	})
	r.awaitQuiet()
	return namespace
}

// floor is the bare client: a paged metadata list, then one guarded write for each object from 16 workers.
func (r *rig) floor(w workload, namespace string) time.Duration {
	return timed(func() {
		client := r.metadata.Resource(corev1.SchemeGroupVersion.WithResource(w.resource)).Namespace(namespace)
		all, _ := listSelected(client)
		each(len(all), func(i int) error { return w.write(client, &all[i]) })
	})
}

func listSelected(client metadata.ResourceInterface) (all []metav1.PartialObjectMetadata, version string) {
	for options := (metav1.ListOptions{LabelSelector: "bench=yes", Limit: 500}); ; {
		page := must(client.List(ctx, options))
		if all, options.Continue = append(all, page.Items...), page.Continue; page.Continue == "" {
			return all, page.ResourceVersion
		}
	}
}

// side is one way to do bulk work, and what it has taken.
type side struct {
	name  string
	limit float64
	work  func(namespace string, n int) time.Duration
	// prepare, if set, is called before each turn, and is not measured.
	prepare func()
	times   []time.Duration
	cost    cost
}

// race has the sides take turns on fresh objects, and compares each with the first.
func (r *rig) race(w workload, n int, sides ...side) {
	for round := range *rounds {
		for i := range sides {
			s, namespace := &sides[(round+i)%len(sides)], r.fillWithCopies(n, w)
			if s.prepare != nil {
				s.prepare()
			}
			r.awaitQuiet()
			r.profiled(fmt.Sprint(w.name, " ", n, " ", s.name, " ", round), func() {
				r.charge(&s.cost, func() { s.times = append(s.times, s.work(namespace, n)) })
			})
		}
	}
	for _, s := range sides[1:] {
		// The machine's speed drifts, so each turn is compared with that of its own round.
		ratios := make([]float64, *rounds)
		for round, took := range s.times {
			ratios[round] = took.Seconds() / sides[0].times[round].Seconds()
		}
		ratio, target := median(ratios), "none set"
		if s.limit > 0 {
			target = fmt.Sprintf("%g ×", s.limit)
		}
		report(fmt.Sprintf("%s, %d objects, %s", w.name, n, s.name), fmt.Sprintf("%s against %s for %s: %.2f × (%.2f to %.2f)",
			round(median(s.times)), round(median(sides[0].times)), sides[0].name, ratio, slices.Min(ratios), slices.Max(ratios)),
			target, s.limit == 0 || ratio <= s.limit)
	}
	for _, s := range sides {
		report("CPU seconds of "+s.name, s.cost.String(), "none set", true)
	}
}

// compareBulk races the operator and others against the floor, at two sizes.
func (r *rig) compareBulk(w workload, limit float64, others ...side) {
	requests := map[int]int{}
	remove := func(namespace string, n int) time.Duration {
		return r.remove(w.removal(namespace, "bulk", selected), n)
	}
	sides := append([]side{
		{name: "the floor", work: func(namespace string, _ int) time.Duration { return r.floor(w, namespace) }},
		{name: "the operator", limit: limit, work: func(namespace string, n int) time.Duration {
			before := r.requests()
			took := remove(namespace, n)
			requests[n] = max(requests[n], r.requests()-before)
			return took
		}},
		r.promises(w),
	}, others...)
	if *other != "" {
		sides[1].prepare = func() { r.restartOperator() }
		sides = append(sides, side{name: "the other operator", work: remove, prepare: func() { r.restartAs(*other) }})
	}
	for _, n := range []int{*size / 5, *size} {
		r.race(w, n, slices.Clone(sides)...)
		each := float64(requests[n]) / float64(n)
		report("the operator's requests for each object", fmt.Sprintf("%.3f", each), "1.05", each <= 1.05)
	}
	reportMemory("the operator in those runs", r.peakMemory(), 128)
}

func (r *rig) bulkFinalizers() {
	r.compareBulk(finalizers, 1.15, side{name: "the plugin with --yes", limit: 1.1, work: func(namespace string, n int) time.Duration {
		took, _ := r.plugin("finalizers", "configmaps", "-l", "bench=yes", "-n", namespace, "bench.example.com/*", "--yes", "--max-targets", strconv.Itoa(n))
		if left := must(r.Clientset.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: "bench=yes"})); len(left.Items) > 0 {
			check(fmt.Errorf("the plugin left %d objects", len(left.Items)))
		}
		return took
	}})
}

// backupCost compares the same deletes with and without a backup.
func (r *rig) backupCost() {
	with := func(backup *v1alpha1.BackupOptions) func(string, int) time.Duration {
		return func(namespace string, n int) time.Duration {
			removal := deletes.removal(namespace, "bulk", selected)
			removal.GetCommonSpec().Backup = backup
			return r.remove(removal, n)
		}
	}
	r.race(deletes, *size,
		side{name: "no backup", work: with(nil)}, side{name: "a backup", limit: 1.3, work: with(&v1alpha1.BackupOptions{})})
	reportMemory("the operator in those runs", r.peakMemory(), 128)
}
