package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/test/property"
)

var (
	someNamespaces = []string{"shop", "bank", "vault", "default", "kube-system", "excise-system"}
	teamA          = &v1alpha1.LabelSelector{MatchLabels: map[string]v1alpha1.LabelValue{"team": "a"}}
	someGuards     = &Guards{
		Namespace: "excise-system", Installation: "excise",
		NamespaceLabels: func(_ context.Context, name string, _ bool) (map[string]string, bool, error) {
			return map[string]string{v1alpha1.ProtectLabel: fmt.Sprint(name == "vault")}, true, nil
		},
	}
)

// reach takes a removal through every guard. It returns the objects that pass, or the reason why the target is refused.
func reach(removal *v1alpha1.ResourceRemoval, account kube.Account, deleting bool) (passed []string, refusal v1alpha1.Reason) {
	var kinds Kinds
	s, err := Compile(removal, account, someGuards, deleting)
	if err == nil {
		kinds, err = s.kinds.resolve(catalog)
	}
	if err == nil {
		err = s.checkKinds(kinds)
	}
	if err != nil {
		return nil, kube.FailureOf(err).Reason
	}
	for _, r := range kinds.Resources {
		for _, namespace := range someNamespaces {
			for _, name := range someNamespaces {
				o := &kube.Object{Name: name, Labels: map[string]string{"team": "a"}, Created: born}
				if r.Namespaced {
					o.Namespace = namespace
				}
				outcome, _, err := s.CheckGuards(context.Background(), *r, o)
				Expect(err).NotTo(HaveOccurred())
				if outcome == "" && s.Excludes(*r, o).Why == "" {
					passed = append(passed, fmt.Sprint(r.GroupResource(), " ", o.Key(), " named=", s.IsNamed(*r)))
				}
			}
		}
	}
	slices.Sort(passed)
	return slices.Compact(passed), ""
}

func removalIn(namespace string, target v1alpha1.Target) *v1alpha1.ResourceRemoval {
	removal := &v1alpha1.ResourceRemoval{Spec: v1alpha1.ResourceRemovalSpec{Target: target}}
	removal.Namespace = namespace
	return removal
}

var _ = Describe("A field that is left out", func() {
	It("means its default, in every guard", func() {
		refused, worked := 0, 0
		property.Check(func(t *rapid.T) {
			home := rapid.SampledFrom(someNamespaces).Draw(t, "home")
			kinds := rapid.SliceOfN(rapid.SampledFrom([]string{"ns", "nodes", "silos", "customresourcedefinitions", "deploy"}), 0, 2).Draw(t, "kinds")
			kinds = append(kinds, rapid.SampledFrom([]string{"pods", "*.mill.example.com", "*"}).Draw(t, "namespaced kind"))
			target := v1alpha1.Target{Kinds: kinds, IncludeClusterScoped: rapid.Bool().Draw(t, "includeClusterScoped")}
			target.Selection = rapid.SampledFrom([]v1alpha1.Selection{
				{All: true}, {Selector: teamA}, {Name: "bank"}, {Names: someNamespaces},
			}).Draw(t, "selection")
			if rapid.Bool().Draw(t, "exceptKinds") {
				target.ExceptKinds = []string{"pods"}
			}
			account := kube.Account{ConfinedTo: rapid.SampledFrom([]string{"", "", home}).Draw(t, "confined")}
			deleting := rapid.Bool().Draw(t, "deleting")

			short, long := removalIn(home, target), removalIn(home, target)
			long.Spec.Target.Namespace, long.Spec.Mode = home, v1alpha1.ModeOnce
			long.Spec.Delete = &v1alpha1.DeleteOptions{PropagationPolicy: "Background"}
			passed, refusal := reach(short, account, deleting)
			if refusal == v1alpha1.ReasonProtected && someGuards.isSystem(home) {
				return // A system namespace must be named. There, to leave it out is refused, and so reaches less.
			}
			wantPassed, wantRefusal := reach(long, account, deleting)
			NewWithT(t).Expect(refusal).To(Equal(wantRefusal))
			NewWithT(t).Expect(passed).To(Equal(wantPassed))
			refused, worked = refused+min(len(refusal), 1), worked+min(len(passed), 1)
		})
		Expect(min(refused, worked)).To(BeNumerically(">=", 10))
	})

	It("keeps all from deleting a cluster-scoped kind beside a namespaced one", func() {
		all := v1alpha1.Selection{All: true}
		_, refusal := reach(removalIn("shop", v1alpha1.Target{Kinds: []string{"pods", "silos"}, Selection: all}), kube.Account{}, true)
		Expect(refusal).To(Equal(v1alpha1.ReasonInvalidSpec))
	})

	It("has no default namespace where every kind is cluster-scoped", func() {
		target := v1alpha1.Target{Kinds: []string{"ns", "silos"}, Selection: v1alpha1.Selection{Selector: teamA}}
		passed, _ := reach(removalIn("excise-system", target), kube.Account{}, true)
		Expect(passed).To(ContainElements(HavePrefix("namespaces /bank"), HavePrefix("silos.store.mill.example.com /bank")))
	})
})

var _ = DescribeTable("An object of unknown age is spared, with a warning", func(selection v1alpha1.Selection) {
	selection.All = true
	s, err := Compile(removalIn("shop", v1alpha1.Target{Selection: selection}), kube.Account{}, someGuards, true)
	Expect(err).NotTo(HaveOccurred())
	Expect(s.Excludes(kube.Pods, &kube.Object{Namespace: "shop", Created: born})).To(BeZero())
	for _, created := range []time.Time{{}, time.Unix(0, 0)} {
		o, omitted := &kube.Object{Namespace: "shop", Name: "x", Created: created}, Omissions{}
		omitted.Set(kube.Pods.Ref(o), s.Excludes(kube.Pods, o))
		Expect(omitted.Warnings()).To(ConsistOf(ContainSubstring("Pod shop/x: it has no creationTimestamp")))
	}
},
	Entry("by olderThan", v1alpha1.Selection{OlderThan: "7d"}),
	Entry("by createdBefore", v1alpha1.Selection{CreatedBefore: "2030-01-01T00:00:00Z"}),
)
