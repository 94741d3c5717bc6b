package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = Describe("A namespace's share of the operator's memory", func() {
	It("stalls the removal that would pass it, lets all others go on, and is free again when a removal is deleted", func() {
		stopOperator()
		startOperator("--memory-per-namespace=1")
		DeferCleanup(stopOperator)
		const size, spec = 450, "target: {%s, all: true}, finalizers: [%s], maxTargets: 1000, maxPerMinute: 1"
		Many(ns, size)
		first := RemoveFinalizers(ns, spec, cm, Held)
		first.Until(func(s Status) bool { return s.Summary != nil && s.Summary.Changed == 1 })

		second := RemoveFinalizers(ns, spec, cm, Held)
		Expect(second.Stalled("TooLarge").Message()).To(mention("namespace "+ns, "1 MiB"))
		Expect(StillHeld(ns)).To(Equal(size - 1))
		for _, namespace := range []string{ns, NewNamespace()} {
			ConfigMap(namespace, "x")
			RemoveResources(namespace, "target: {%s, name: x}", cm).Ready("Completed")
		}

		first.Delete()
		second.Until(func(s Status) bool { return s.Summary != nil && s.Summary.Changed == 1 })
	})
})
