package history

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/packed"
)

const (
	// MaxBytes bounds the packed entries of one namespace.
	MaxBytes = 4 << 20
	// A page takes more entries until it has pageBytes, or has been open for one part in openShare of the ttl.
	pageBytes = 32 << 10
	openShare = 8
)

// Log is what is stored of one namespace's history. Its methods return a new one, and leave it as it is.
type Log struct {
	// pages are in order. Only the last has its entries, and only while it can take more.
	pages []page
	// first is the oldest page that counts. One before it is only waiting to be deleted.
	first int32
	gaps  []v1alpha1.HistoryGap
}

type page struct {
	number  int32
	span    v1alpha1.HistorySpan
	size    int
	entries []byte
}

// RecordName is the name of the RemovalRecord with a page of the history.
func RecordName(number int32) string { return fmt.Sprintf("history-%d", number) }

// Load takes in a stored record. They may come in any order.
func (l Log) Load(record *v1alpha1.RemovalRecord) Log {
	stored := record.History
	if stored == nil || record.Name != RecordName(record.Page) {
		return l
	}
	loaded := page{number: record.Page, span: stored.HistorySpan, size: len(stored.Entries)}
	i, _ := slices.BinarySearchFunc(l.pages, loaded, func(a, b page) int { return int(a.number - b.number) })
	if i == len(l.pages) {
		l.gaps, l.first = stored.Gaps, stored.FirstPage
		if record.Format == v1alpha1.HistoryFormat && loaded.size < pageBytes {
			loaded.entries = stored.Entries
		}
	}
	l.pages = slices.Insert(slices.Clone(l.pages), i, loaded)
	return l
}

// Step is the next write to a history.
type Step struct {
	// Record, if set, is written first. Then the records named in Delete are deleted, and the history is After.
	Record *v1alpha1.RemovalRecord
	Delete []string
	After  Log
}

// Next returns the write that adds a batch, which may be empty, and drops what is too old or too much. A record always
// stays, to say what was dropped.
func (l Log) Next(batch Batch, ttl time.Duration, now time.Time) Step {
	l.pages, l.gaps = slices.Clone(l.pages), slices.Clone(l.gaps)
	changed := batch.span.Count > 0 || batch.lost.Count > 0
	l.note(v1alpha1.GapNotWritten, batch.lost)
	if batch.span.Count > 0 {
		l.add(batch, ttl, now)
	}
	var step Step
	next := l.nextNumber()
	for len(l.pages) > 0 {
		oldest := l.pages[0]
		cause := v1alpha1.GapExpired
		switch {
		case oldest.number < l.first: // It was counted as dropped, and its delete failed.
			oldest.span = v1alpha1.HistorySpan{}
		case oldest.span.Count == 0 && len(l.pages) > 1:
		case oldest.span.Count > 0 && !oldest.span.Until.Add(ttl).After(now):
		case l.size() > MaxBytes:
			cause = v1alpha1.GapFull
		default:
			return l.finish(step, changed)
		}
		l.note(cause, oldest.span)
		l.pages, step.Delete, changed = l.pages[1:], append(step.Delete, RecordName(oldest.number)), true
	}
	if changed {
		l.pages = []page{{number: next}}
	}
	return l.finish(step, changed)
}

func (l Log) finish(step Step, changed bool) Step {
	if changed {
		last := l.pages[len(l.pages)-1]
		if last.entries == nil && last.size > 0 { // Its entries are not at hand, so the news goes on a page of its own.
			last = page{number: last.number + 1}
			l.pages = append(l.pages, last)
		}
		l.first = l.pages[0].number
		step.Record = &v1alpha1.RemovalRecord{
			ObjectMeta: metav1.ObjectMeta{Name: RecordName(last.number), Labels: map[string]string{v1alpha1.HistoryLabel: "true"}},
			Format:     v1alpha1.HistoryFormat, Page: last.number,
			History: &v1alpha1.HistoryPage{HistorySpan: last.span, Entries: last.entries, FirstPage: l.first, Gaps: l.gaps},
		}
	}
	for i, p := range l.pages {
		if i < len(l.pages)-1 || p.size >= pageBytes {
			l.pages[i].entries = nil
		}
	}
	step.After = l
	return step
}

// add puts a batch on the last page if that is open, and else on a new one.
func (l *Log) add(batch Batch, ttl time.Duration, now time.Time) {
	added, lines := page{number: l.nextNumber(), span: batch.span}, batch.lines
	if len(l.pages) > 0 {
		last := l.pages[len(l.pages)-1]
		earlier, err := packed.Unpack(last.entries)
		young := last.entries != nil && now.Sub(last.span.From.Time) < ttl/openShare
		if err == nil && (young || last.size == 0) {
			added.number, added.span, lines = last.number, join(last.span, batch.span), append(earlier, lines...)
			l.pages = l.pages[:len(l.pages)-1]
		}
	}
	added.entries = packed.Pack(lines)
	added.size = len(added.entries)
	l.pages = append(l.pages, added)
}

func (l Log) nextNumber() int32 {
	if len(l.pages) == 0 {
		return 0
	}
	return l.pages[len(l.pages)-1].number + 1
}

func (l Log) size() (size int) {
	for _, p := range l.pages {
		size += p.size
	}
	return size
}

// note adds dropped entries to the one gap that each cause has.
func (l *Log) note(cause v1alpha1.GapCause, span v1alpha1.HistorySpan) {
	i := slices.IndexFunc(l.gaps, func(gap v1alpha1.HistoryGap) bool { return gap.Cause == cause })
	switch {
	case span.Count == 0:
	case i < 0:
		l.gaps = append(l.gaps, v1alpha1.HistoryGap{Cause: cause, HistorySpan: span})
	default:
		l.gaps[i].HistorySpan = join(l.gaps[i].HistorySpan, span)
	}
}

// Expiry is when the oldest page is to be dropped. It is false if no page has entries.
func (l Log) Expiry(ttl time.Duration) (time.Time, bool) {
	if len(l.pages) == 0 || l.pages[0].span.Count == 0 {
		return time.Time{}, false
	}
	return l.pages[0].span.Until.Add(ttl), true
}

func join(a, b v1alpha1.HistorySpan) v1alpha1.HistorySpan {
	if a.Count == 0 || (b.Count > 0 && b.From.Before(&a.From)) {
		a.From = b.From
	}
	if a.Until.Before(&b.Until) {
		a.Until = b.Until
	}
	a.Count += b.Count
	return a
}
