// Package backup stores what a removal is about to destroy, and brings it back.
//
// Besides package kube it is the only place that sees a Secret's values. They leave it for a backup and for the API
// server, and never in an error: a decoder's own message can quote what it read, so none is passed on.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Version is that of the format: batches, one after another, each a gzip member with an entry in JSON on every line.
// A store adds what shows that the batches are whole. Every later release must read every version that was released.
const Version = 1

// maxEntry holds the largest object that etcd takes, were every byte of it escaped in JSON.
const maxEntry = 32 << 20

var (
	// ErrDamaged means that a backup is not as it was written.
	ErrDamaged = errors.New("the backup is damaged")
	// ErrTooLarge means that a backup unpacks to more than its reader allows.
	ErrTooLarge = errors.New("the backup is too large")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

func checkVersion(version int32) error {
	if version != Version {
		return fmt.Errorf("the backup has format %d, and this release reads format %d; use a newer one", version, Version)
	}
	return nil
}

// entry is what one write would destroy.
type entry struct {
	// ID is shared by the entries that were stored for one write.
	ID string `json:"id"`
	// Void says that the write with this ID was never made. Such an entry has nothing else.
	Void bool `json:"void,omitempty"`

	Target v1alpha1.ObjectReference `json:"target,omitzero"`
	// Resource is the plural under which the target's kind is served.
	Resource string `json:"resource,omitempty"`
	// Content marks an object that goes because its Namespace or CRD does.
	Content bool `json:"content,omitempty"`
	// Replaced marks an immutable Secret that lost its fields by being created again, and so has another uid.
	Replaced bool `json:"replaced,omitempty"`
	// Rest is a digest of what stayed in that Secret, by which the new one is told from a stranger.
	Rest string `json:"rest,omitempty"`
	// Object is there when the write may end the object, and Fields when it takes something off.
	Object json.RawMessage `json:"object,omitempty"`
	Fields []field         `json:"fields,omitempty"`
}

func (e entry) resource() kube.Resource {
	gv := schema.FromAPIVersionAndKind(e.Target.APIVersion, e.Target.Kind).GroupVersion()
	return kube.Resource{GroupVersionResource: gv.WithResource(e.Resource), Kind: e.Target.Kind, Namespaced: e.Target.Namespace != ""}
}

// valid reports whether restoring the entry would do what its target says, which is all that a preview shows.
func (e entry) valid() bool {
	r := e.resource()
	if slices.Contains([]string{r.Version, r.Resource, r.Kind, e.Target.Name, string(e.Target.UID)}, "") ||
		slices.ContainsFunc([]string{r.Group, r.Version, r.Resource, e.Target.Namespace, e.Target.Name}, func(segment string) bool {
			return len(content.IsPathSegmentName(segment)) > 0
		}) ||
		(e.Replaced && !r.Is(kube.Secrets)) ||
		r.Is(kube.Secrets) != (r.Group == "" && r.Kind == kube.Secrets.Kind) ||
		slices.ContainsFunc(e.Fields, func(f field) bool { return f.name() == "" }) {
		return false
	}
	if e.Object == nil {
		return len(e.Fields) > 0
	}
	o, err := parse(e.Object)
	return err == nil && e.Target == v1alpha1.ObjectReference{
		APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(),
	}
}

// batch compresses entries as they are added.
type batch struct {
	packed bytes.Buffer
	zip    *gzip.Writer
}

func (b *batch) add(e entry) error {
	if b.zip == nil {
		b.zip = gzip.NewWriter(&b.packed)
	}
	if err := json.NewEncoder(b.zip).Encode(e); err != nil {
		return fmt.Errorf("%s could not be encoded", e.Target)
	}
	return nil
}

// close returns the batch, which is empty if it has no entry.
func (b *batch) close() []byte {
	if b.zip != nil {
		_ = b.zip.Close() // A buffer takes every write.
	}
	return b.packed.Bytes()
}

// Backup is a backup that was read, and found whole.
type Backup struct {
	// room is how many more bytes may be unpacked.
	room    int64
	entries []entry
	voided  map[string]bool
}

func newBackup(limit int64) *Backup { return &Backup{room: limit, voided: map[string]bool{}} }

// read adds the entries of some batches.
func (b *Backup) read(batches io.Reader) error {
	zip, err := gzip.NewReader(batches)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return damaged("it is not compressed with gzip")
	}
	lines := bufio.NewScanner(zip)
	lines.Buffer(nil, maxEntry)
	for lines.Scan() {
		if b.room -= int64(len(lines.Bytes())); b.room < 0 {
			return ErrTooLarge
		}
		var e entry
		switch err := json.Unmarshal(lines.Bytes(), &e); {
		case err == nil && e.Void:
			b.voided[e.ID] = true
		case err == nil && e.valid():
			b.entries = append(b.entries, e)
		default:
			return damaged("entry %d is not one that Excise writes", len(b.entries)+1)
		}
	}
	if lines.Err() != nil {
		return damaged("it cannot be unpacked after entry %d", len(b.entries))
	}
	return nil
}

// items joins the entries of each object: its latest whole copy, and every field that was taken off it.
func (b *Backup) items() []*item {
	var items []*item
	byID := map[string]*item{}
	for _, e := range b.entries {
		if b.voided[e.ID] {
			continue
		}
		id := string(e.Target.UID)
		if e.Replaced {
			id = key(e.Target) + "/" + e.Rest
		}
		it := byID[id]
		if it == nil {
			it = &item{entry: e}
			byID[id], items = it, append(items, it)
			continue
		}
		// The later value of a field comes first, and so is the one that is put back.
		fields := slices.Clone(e.Fields)
		for _, earlier := range it.Fields {
			if !slices.ContainsFunc(e.Fields, earlier.samePlace) {
				fields = append(fields, earlier)
			}
		}
		if e.Object != nil {
			it.entry = e
		}
		it.Fields = fields
	}
	return items
}

// key names an object, whatever its uid and API version.
func key(ref v1alpha1.ObjectReference) string {
	return strings.Join([]string{schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group, ref.Kind, ref.Namespace, ref.Name}, "/")
}
