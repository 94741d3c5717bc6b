package history

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"excise.dev/excise/api/v1alpha1"
)

const (
	// batchBytes is when a batch is full. With the largest entry on top, and if nothing packs, its page fits etcd.
	batchBytes = 640 << 10
	// maxBatches bounds what one namespace holds in memory while its history cannot be written.
	maxBatches = 8
)

// Batch is entries that are written together.
type Batch struct {
	lines []byte
	span  v1alpha1.HistorySpan
	// lost are entries for which there was no room.
	lost v1alpha1.HistorySpan
	// Removals are those that the entries are from.
	Removals sets.Set[v1alpha1.ObjectReference]
}

// Backlog is the entries of one namespace that are yet to be written.
type Backlog struct {
	batches []*Batch
	// writing is true while the first batch takes no more, as it has been handed out.
	writing bool
}

// Add takes an entry, or counts it as lost. Unless mayGrow, it holds no more than one batch beside the first.
func (b *Backlog) Add(entry Entry, mayGrow bool) (kept bool) {
	line, err := json.Marshal(entry)
	span := v1alpha1.HistorySpan{Count: 1, From: entry.Time, Until: entry.Time}
	if len(b.batches) == 0 || (b.writing && len(b.batches) == 1) || (b.last().full() && mayGrow && len(b.batches) < maxBatches) {
		b.batches = append(b.batches, &Batch{Removals: sets.New[v1alpha1.ObjectReference]()})
	}
	last := b.last()
	if err != nil || last.full() {
		last.lost = join(last.lost, span)
		return false
	}
	last.lines, last.span = append(append(last.lines, line...), '\n'), join(last.span, span)
	last.Removals.Insert(entry.Removal)
	return true
}

func (b *Backlog) last() *Batch { return b.batches[len(b.batches)-1] }

func (b *Batch) full() bool { return len(b.lines) >= batchBytes }

// Len is the number of batches.
func (b *Backlog) Len() int { return len(b.batches) }

// Has reports whether any entry of a removal waits.
func (b *Backlog) Has(removal v1alpha1.ObjectReference) bool {
	return slices.ContainsFunc(b.batches, func(batch *Batch) bool { return batch.Removals.Has(removal) })
}

// Removals returns those that have an entry waiting.
func (b *Backlog) Removals() (all sets.Set[v1alpha1.ObjectReference]) {
	for _, batch := range b.batches {
		all = all.Union(batch.Removals)
	}
	return all
}

// First hands out the oldest batch, which stays as it is until Written. It is empty if there is none.
func (b *Backlog) First() Batch {
	b.writing = len(b.batches) > 0
	if !b.writing {
		return Batch{}
	}
	return *b.batches[0]
}

// Written drops the batch that First handed out.
func (b *Backlog) Written() {
	if b.writing {
		b.batches, b.writing = slices.Delete(b.batches, 0, 1), false
	}
}
