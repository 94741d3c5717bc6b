package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/internal/words"
)

// memberStart is how every gzip member that Excise writes begins.
var memberStart = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}

// Backup is a backup that was read. It has an index in memory, and the bodies in a spool. Close it after use.
type Backup struct {
	// Lost says which parts could not be read, and why. What they held is not known.
	Lost []string

	spool   spool
	meter   meter
	packed  int64
	runs    []*run
	records []record
	voided  map[string]bool
}

// run is a stretch of batches that no lost part interrupts. Beside a gap it can begin or end within a batch.
type run struct {
	chunks              []span
	afterGap, beforeGap bool
}

// record is an entry without its object and fields, which are at body.
type record struct {
	entry
	body                          span
	whole, hasFields, terminating bool
	// weight is about the memory that the entry takes once it is decoded.
	weight int64
}

func newBackup(maxSize int64) *Backup {
	return &Backup{meter: meter{maxSize: maxSize}, runs: []*run{{}}, voided: map[string]bool{}}
}

// Close frees the spool.
func (b *Backup) Close() error { return b.spool.close() }

// orClose returns the backup if it was read without an error.
func (b *Backup) orClose(err error) (*Backup, error) {
	if err != nil {
		_ = b.Close()
		return nil, err
	}
	return b, nil
}

// Write takes the next piece of the batches.
func (b *Backup) Write(chunk []byte) (int, error) {
	b.packed += int64(len(chunk))
	if b.packed > b.meter.maxSize {
		return 0, b.meter.tooLong()
	}
	where, err := b.spool.put(chunk)
	last := b.runs[len(b.runs)-1]
	last.chunks = append(last.chunks, where)
	return len(chunk), err
}

// gap notes that the next piece of the batches is lost.
func (b *Backup) gap(why string) {
	b.Lost = append(b.Lost, why)
	b.runs[len(b.runs)-1].beforeGap = true
	b.runs = append(b.runs, &run{afterGap: true})
}

// index reads the batches twice: nothing is decoded until all of it is known to be within the limits.
func (b *Backup) index() error {
	for _, visit := range []func([]byte) error{b.meter.add, b.add} {
		for _, r := range b.runs {
			if err := b.eachLine(r, visit); err != nil {
				return err
			}
		}
	}
	if len(b.records) == 0 && len(b.Lost) > 0 {
		return damaged("%s", words.List(b.Lost))
	}
	return nil
}

// chunkReader reads the chunks of a run, one after another.
type chunkReader struct {
	spool   *spool
	chunks  []span
	current []byte
}

func (c *chunkReader) Read(into []byte) (n int, err error) {
	for len(c.current) == 0 && err == nil {
		if len(c.chunks) == 0 {
			return 0, io.EOF
		}
		c.current, err = c.spool.get(c.chunks[0])
		c.chunks = c.chunks[1:]
	}
	n = copy(into, c.current)
	c.current = c.current[n:]
	return n, err
}

func (b *Backup) eachLine(r *run, visit func([]byte) error) error {
	packed := bufio.NewReader(&chunkReader{spool: &b.spool, chunks: r.chunks})
	for r.afterGap {
		if next, _ := packed.Peek(len(memberStart)); len(next) == 0 || bytes.Equal(next, memberStart) {
			break
		}
		_, _ = packed.Discard(1) // It has been peeked at.
	}
	zip, err := gzip.NewReader(packed)
	if err == nil {
		var stopped error
		if err, stopped = readLines(zip, visit); stopped != nil {
			return stopped
		}
	}
	if errors.Is(err, io.EOF) || (r.beforeGap && errors.Is(err, io.ErrUnexpectedEOF)) {
		return nil
	}
	return damaged("it cannot be unpacked after entry %d", b.meter.entries)
}

// readLines returns what ended the reading, or else why it was stopped. A line that an error cuts short is dropped.
func readLines(from io.Reader, visit func([]byte) error) (ended, stopped error) {
	var line []byte
	for lines := bufio.NewReaderSize(from, 64<<10); ended == nil && stopped == nil; {
		piece, err := lines.ReadSlice('\n')
		line = append(line, piece...)
		switch {
		case len(line) > maxEntryBytes:
			stopped = damaged("an entry is longer than %d MiB", maxEntryBytes>>20)
		case errors.Is(err, bufio.ErrBufferFull):
		case err == nil || (errors.Is(err, io.EOF) && len(line) > 0):
			ended, stopped = err, visit(line)
			line = line[:0]
		default:
			ended = err
		}
	}
	return ended, stopped
}

func (b *Backup) add(line []byte) error {
	var e entry
	decoded := kjson.Unmarshal(line, &e) == nil
	if decoded && e.Void {
		b.voided[e.ID] = true
		return nil
	}
	o, valid := e.check()
	if !decoded || !valid {
		return damaged("entry %d is not one that Excise writes", len(b.records)+1)
	}
	body, err := b.spool.put(line)
	values, _ := measure(line)
	r := record{entry: e, body: body, whole: e.Object != nil, hasFields: len(e.Fields) > 0, weight: int64(len(line)) + 100*values}
	r.Object, r.Fields, r.Owners, r.terminating = nil, nil, o.Owners, o.Deleted != ""
	b.records = append(b.records, r)
	return err
}

// items joins the entries of each object: its latest whole copy, and every field that was taken off it.
func (b *Backup) items() []*item {
	var items []*item
	byID := map[string]*item{}
	for _, r := range b.records {
		if b.voided[r.ID] {
			continue
		}
		id := string(r.Target.UID)
		if r.Replaced {
			id = key(r.Target) + "/" + r.Rest
		} else if r.Reclaim != nil {
			id += "/reclaim"
		}
		it := byID[id]
		if it == nil {
			it = &item{record: r}
			byID[id], items = it, append(items, it)
		}
		// A content that was deleted ahead of its container is seen again half finalized, which is not how it was.
		halfGone := r.Content && r.terminating && it.whole
		if (r.whole && !halfGone) || (r.Remade && !it.whole) {
			it.record = r
		}
		if r.hasFields {
			it.taken = append(it.taken, r.body)
			it.Owners = slices.Concat(it.Owners, slices.DeleteFunc(slices.Clone(r.Owners), it.hasOwner))
		}
	}
	return items
}

// copied is what a backup has of one object.
type copied struct {
	// object has its fields put back. It is nil unless the object was stored whole.
	object *unstructured.Unstructured
	fields []field
}

func (b *Backup) entryAt(where span) (e entry, err error) {
	line, err := b.spool.get(where)
	if err == nil && kjson.Unmarshal(line, &e) != nil {
		err = errUndecodable
	}
	return e, err
}

func (b *Backup) load(it *item) (copied, error) {
	var c copied
	// The later value of a field comes first, and so is the one that is put back.
	for _, where := range slices.Backward(it.taken) {
		e, err := b.entryAt(where)
		if err != nil {
			return copied{}, err
		}
		later := c.fields
		c.fields = slices.Concat(later, slices.DeleteFunc(e.Fields, func(f field) bool { return slices.ContainsFunc(later, f.samePlace) }))
	}
	if !it.whole {
		return c, nil
	}
	e, err := b.entryAt(it.body)
	if err == nil {
		c.object, err = parse(e.Object)
	}
	if err != nil {
		return copied{}, err
	}
	if refOf(c.object) != it.Target { // With a key that stands twice, the index can have seen another.
		return copied{}, damaged("its entry is not one that Excise writes")
	}
	putBack(c.object, c.fields)
	return c, nil
}
