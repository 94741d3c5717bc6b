package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// Between collections a heap may grow by headroom, but by no more than Go's default and no less than leastGCPercent.
	headroom         = 32 << 20
	defaultGCPercent = 100
	leastGCPercent   = 20
)

// limitGrowth keeps a large heap from doubling between collections, as Go would let it. A small one is left alone,
// since collecting it more often would cost time and save little. It looks again after each collection. A memory limit
// alone, as automemlimit sets it, would not keep a run of 100,000 objects under 256 MiB.
func limitGrowth(current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := gcPercent(live[0].Value.Uint64())
	if percent != current {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), limitGrowth, percent)
}

func gcPercent(live uint64) int {
	return max(leastGCPercent, int(defaultGCPercent*headroom/max(live, headroom)))
}
