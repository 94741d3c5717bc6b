package plugin

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var (
	graphs    = flag.Int("graphs", 36, "how many random graphs of owners to delete from")
	graphSeed = flag.Int("graph-seed", 1, "the seed of the first graph")
)

const (
	graphsAtOnce = 84
	held         = "test.example.com/hold"
)

// graph is a few objects that own each other at random. Some of them are targets.
type graph struct {
	seed   int
	random *rand.Rand
	policy string
	nodes  []*unstructured.Unstructured
}

func (g *graph) one(in int) bool { return g.random.IntN(in) == 0 }

func (g *graph) add(apiVersion, kind, namespace string) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(apiVersion)
	o.SetKind(kind)
	o.SetNamespace(namespace)
	o.SetName(fmt.Sprintf("%s-g%d-%d", ns, g.seed, len(g.nodes)))
	g.nodes = append(g.nodes, o)
	return o
}

// build creates the graph. With a CRD, some of its objects are of that kind.
func (g *graph) build(crd Object) {
	homes := []string{ns}
	if g.one(4) {
		namespace := g.add("v1", "Namespace", "")
		g.create(namespace)
		homes = append(homes, namespace.GetName())
	}
	kinds := [][2]string{{"v1", "ConfigMap"}, {"v1", "ConfigMap"}, {"v1", "ServiceAccount"}, {"rbac.authorization.k8s.io/v1", "ClusterRole"}}
	if crd.Unstructured != nil {
		g.nodes = append(g.nodes, crd.Patch("{metadata: {labels: {target: %s}}}", ns).Now())
		_, group, _ := strings.Cut(crd.GetName(), ".")
		kinds = append(kinds, [2]string{group + "/v1", "Knot"}, [2]string{group + "/v1", "Knot"})
	}
	for range 5 + g.random.IntN(7) {
		kind, home := kinds[g.random.IntN(len(kinds))], homes[g.random.IntN(len(homes))]
		if kind[1] == "ClusterRole" {
			home = ""
		}
		o := g.add(kind[0], kind[1], home)
		g.create(o)
		if kind[1] == "ServiceAccount" && g.one(2) {
			token := g.add("v1", "Secret", home)
			token.Object["type"] = string(corev1.SecretTypeServiceAccountToken)
			token.SetAnnotations(map[string]string{corev1.ServiceAccountNameKey: o.GetName()})
			Expect(Admin.Create(Ctx, token)).To(Succeed())
		}
	}
	// Owners that come later make rings. They do not block, since a ring that is deleted in the foreground hangs.
	for i, o := range g.nodes {
		if owner := g.nodes[i+g.random.IntN(len(g.nodes)-i)]; g.one(5) && g.mayOwn(owner, o) && !g.hasOrphaningOwner(o) {
			patch := client.MergeFrom(o.DeepCopy())
			o.SetOwnerReferences(append(o.GetOwnerReferences(), reference(owner, false)))
			Expect(Admin.Patch(Ctx, o, patch)).To(Succeed())
		}
	}
}

func orphaning(o *unstructured.Unstructured) bool {
	return slices.Contains(o.GetFinalizers(), metav1.FinalizerOrphanDependents)
}

func (g *graph) hasOrphaningOwner(o *unstructured.Unstructured) bool {
	return slices.ContainsFunc(g.nodes, func(owner *unstructured.Unstructured) bool {
		return orphaning(owner) && owns(owner, o)
	})
}

func owns(owner, o *unstructured.Unstructured) bool {
	return slices.ContainsFunc(o.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}

// mayOwn keeps out the references that are dead from the start. An object with an owner that orphans it has no other,
// since whether it then goes depends on which of the two goes first.
func (g *graph) mayOwn(owner, o *unstructured.Unstructured) bool {
	reachable := owner.GetNamespace() == "" || o.GetNamespace() == "" || owner.GetNamespace() == o.GetNamespace()
	return reachable && !owns(owner, o) && (!orphaning(owner) || len(o.GetOwnerReferences()) == 0)
}

func reference(owner *unstructured.Unstructured, blocks bool) metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: &blocks,
	}
}

func (g *graph) create(o *unstructured.Unstructured) {
	earlier := g.nodes[:len(g.nodes)-1]
	for range min(len(earlier), []int{0, 1, 1, 1, 2, 3}[g.random.IntN(6)]) {
		if owner := earlier[g.random.IntN(len(earlier))]; g.mayOwn(owner, o) && !g.hasOrphaningOwner(o) {
			// A foreground delete would wait for ever for a dependent that is never collected.
			blocks := g.one(2) && o.GetNamespace() != ""
			o.SetOwnerReferences(append(o.GetOwnerReferences(), reference(owner, blocks)))
		}
	}
	switch {
	case g.one(5):
		o.SetFinalizers([]string{held})
	case g.one(8) && g.policy == "Background" && o.GetKind() == "ConfigMap":
		o.SetFinalizers([]string{metav1.FinalizerOrphanDependents})
	}
	if (len(earlier) == 0 || g.one(5)) && o.GetKind() != "Knot" {
		o.SetLabels(map[string]string{"target": ns})
	}
	Expect(Admin.Create(Ctx, o)).To(Succeed())
}

func (g *graph) String() string {
	text := fmt.Sprintf("graph %d, %s:", g.seed, g.policy)
	for _, o := range g.nodes {
		text += fmt.Sprintf("\n  %s %s/%s %v %v, owned by", o.GetKind(), o.GetNamespace(), o.GetName(), o.GetLabels(), o.GetFinalizers())
		for _, ref := range o.GetOwnerReferences() {
			text += " " + ref.Name
		}
	}
	return text
}

// remaining returns the uids of the graphs' objects that exist. It plays the controller of their finalizer.
func remaining(all []*graph) (exist sets.Set[types.UID], settled bool) {
	exist, settled = sets.New[types.UID](), true
	kinds, ours := sets.New[schema.GroupVersionKind](), sets.New[types.UID]()
	for _, g := range all {
		for _, o := range g.nodes {
			kinds.Insert(o.GroupVersionKind())
			ours.Insert(o.GetUID())
		}
	}
	for kind := range kinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind)
		Expect(client.IgnoreNotFound(Admin.List(Ctx, list))).To(Succeed())
		for _, o := range list.Items {
			if !ours.Has(o.UID) {
				continue
			}
			exist.Insert(o.UID)
			settled = settled && o.DeletionTimestamp == nil
			patch := client.MergeFromWithOptions(o.DeepCopy(), client.MergeFromWithOptimisticLock{})
			if o.DeletionTimestamp != nil && controllerutil.RemoveFinalizer(&o, held) {
				_ = Admin.Patch(Ctx, &o, patch) // It is tried again at the next look.
			}
		}
	}
	return exist, settled
}

var _ = Describe("The predicted cascade", func() {
	policies := []string{"Background", "Foreground", "Orphan"}
	size := min(graphsAtOnce, (*graphs+len(policies)-1)/len(policies))
	for first := 0; first < *graphs; first += size {
		policy, seed, count := policies[first/size%len(policies)], *graphSeed+first, min(size, *graphs-first)
		It(fmt.Sprintf("is what the garbage collector takes, for %d graphs from seed %d with %s", count, seed, policy), func() {
			all := make([]*graph, count)
			for i := range all {
				var crd Object
				if i == 0 && policy != "Orphan" { // That is refused where the objects have dependents.
					crd = collectedCRD()
				}
				all[i] = &graph{seed: seed + i, random: rand.New(rand.NewPCG(uint64(seed+i), 0)), policy: policy}
				all[i].build(crd)
			}
			compareWithTheGarbageCollector(all, policy)
		})
	}
})

// collectedCRD waits until the garbage collector watches the kind. It never collects the dependents of one that is gone before that.
func collectedCRD() Object {
	crd, group := CRD("Knot")
	probe := Create(ns, `{apiVersion: %s/v1, kind: Knot, metadata: {name: probe,
		ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: gone}]}}`, group)
	Eventually(probe.Exists).Should(BeFalse())
	return crd
}

func compareWithTheGarbageCollector(all []*graph, policy string) {
	command := []string{
		"delete", "configmaps,serviceaccounts,clusterroles,namespaces,crds", "-A", "-l", "target=" + ns, "--cascade", policy,
		"--max-targets", "10000", "-o", "json",
	}
	var preview struct{ Items []v1alpha1.ResourceRemoval }
	Excise(append(command, "--dry-run")...).Exits(0).Decode(&preview)
	predicted := sets.New[types.UID]()
	for _, result := range preview.Items[0].Status.Results {
		Expect(result.Outcome).To(Equal(v1alpha1.OutcomePlanned), result.Message)
		predicted.Insert(result.Target.UID)
		for _, dependent := range ptr.Deref(result.Impact, v1alpha1.Impact{}).Deletes {
			predicted.Insert(dependent.UID)
		}
	}
	ran := make(chan Ran, 1)
	go func() {
		defer GinkgoRecover()
		ran <- Excise(append(command, "--yes", "--expect-plan", preview.Items[0].Status.PlanDigest)...)
	}()
	wrong := func() (graphs []string) {
		exist, settled := remaining(all)
		for _, g := range all {
			for _, o := range g.nodes {
				if exist.Has(o.GetUID()) == predicted.Has(o.GetUID()) {
					graphs = append(graphs, fmt.Sprintf("%s was predicted to go: %t; %s", o.GetName(), predicted.Has(o.GetUID()), g))
				}
			}
		}
		if !settled {
			graphs = append(graphs, "something is still terminating")
		}
		return graphs
	}
	Eventually(wrong).WithTimeout(4 * time.Minute).WithPolling(time.Second).Should(BeEmpty())
	(<-ran).Exits(0)
	Consistently(wrong).WithPolling(time.Second).Should(BeEmpty())
}
