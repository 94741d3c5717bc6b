package integration

import (
	"maps"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action/finalizer"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/test/property"
	. "excise.dev/excise/test/support"
)

var _ = Describe("The guarded patch", func() {
	It("removes exactly the matching finalizers that were seen, or fails whole, whatever happens meanwhile", func() {
		lists := rapid.SliceOfN(rapid.SampledFrom([]string{"a.example.com/x", "a.example.com/y", "b.example.org/x", "kubernetes.io/own"}), 0, 6)
		patterns := rapid.SliceOfN(rapid.SampledFrom([]string{"*", "*/x", "a.example.com/*", "a.example.com/y", "kubernetes.io/own"}), 1, 2)
		labels := rapid.SampledFrom([]map[string]string{nil, {"a": "b"}, {v1alpha1.ProtectLabel: "true"}})
		configMaps := Cluster.Clientset.CoreV1().ConfigMaps(ns)
		landed, failed := 0, 0
		property.Check(func(t *rapid.T) {
			g := NewWithT(t)
			o, err := configMaps.Create(Ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
				GenerateName: "x", Finalizers: lists.Draw(t, "before"), Labels: labels.Draw(t, "labels")}}, metav1.CreateOptions{})
			g.Expect(err).NotTo(HaveOccurred())
			r, seen := read(Existing("v1", "ConfigMap", ns, o.Name))
			switch rapid.SampledFrom([]string{"nothing", "append", "drop", "rewrite", "relabel"}).Draw(t, "edit") {
			case "append":
				o.Finalizers = append(o.Finalizers, lists.Draw(t, "more")...)
			case "drop":
				o.Finalizers = o.Finalizers[min(len(o.Finalizers), 1):]
			case "rewrite":
				o.Finalizers = lists.Draw(t, "after")
			case "relabel":
				o.Labels = labels.Draw(t, "new labels")
			}
			edited, err := configMaps.Update(Ctx, o, metav1.UpdateOptions{})
			g.Expect(err).NotTo(HaveOccurred())

			taking, _ := finalizer.Match(patterns.Draw(t, "patterns"), seen.Finalizers)
			_, patchErr := admin.Patch(Ctx, r, seen, kube.GuardLabels(seen).RemoveFinalizers(seen, taking), kube.Detail{}, false)

			holds, want := maps.Equal(seen.Labels, edited.Labels), slices.Clone(edited.Finalizers)
			for i, name := range slices.Backward(seen.Finalizers) {
				if slices.Contains(taking, name) {
					if holds = holds && i < len(edited.Finalizers) && edited.Finalizers[i] == name; holds {
						want = slices.Delete(want, i, i+1)
					}
				}
			}
			if holds {
				landed++
				g.Expect(patchErr).NotTo(HaveOccurred())
			} else {
				failed++
				g.Expect(patchErr).To(MatchError(kube.ErrStale))
				want = edited.Finalizers
			}
			after, err := configMaps.Get(Ctx, o.Name, metav1.GetOptions{})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(strings.Join(after.Finalizers, " ")).To(Equal(strings.Join(want, " ")))
		})
		Expect(min(landed, failed)).To(BeNumerically(">", 5))
	})

	It("does not land on a newer object of the same name", func() {
		old := ConfigMap(ns, "x", hold)
		r, seen := read(old)
		old.Patch(`{metadata: {finalizers: null}}`).Delete()
		patch := kube.GuardLabels(seen).RemoveFinalizers(seen, seen.Finalizers)
		Expect(admin.Patch(Ctx, r, seen, patch, kube.Detail{}, false)).Error().To(MatchError(kube.ErrNotFound))
		newer := ConfigMap(ns, "x", hold)
		Expect(admin.Patch(Ctx, r, seen, patch, kube.Detail{}, false)).Error().To(MatchError(kube.ErrStale))
		Expect(newer.Untouched()).To(BeTrue())
	})

	It("does not take a kind that has gone for an object that has", func() {
		r := kube.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "absent.example.com", Version: "v1", Resource: "things"}}
		_, err := admin.Get(Ctx, r, types.NamespacedName{Namespace: ns, Name: "x"}, kube.Detail{})
		Expect(kube.Failed(err, v1alpha1.ReasonUnknownKind)).To(BeTrue(), "%v", err)
	})
})
