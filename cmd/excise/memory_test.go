package main

import (
	"runtime"
	"runtime/metrics"
	"testing"

	. "github.com/onsi/gomega"
)

func TestALargeHeapGrowsLessBetweenCollections(t *testing.T) {
	g := NewWithT(t)
	percent := func() uint64 {
		runtime.GC()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	limitGrowth(0)
	g.Expect(percent()).To(BeEquivalentTo(defaultGCPercent))
	held := make([]byte, 6*headroom)
	g.Eventually(percent, "30s").Should(BeEquivalentTo(leastGCPercent))
	runtime.KeepAlive(held)
	g.Eventually(percent, "30s").Should(BeEquivalentTo(defaultGCPercent))
}
