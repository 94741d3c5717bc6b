// Package history is the operator's account of what it changed: the entries, the RemovalRecords that hold them, and
// what was dropped. All of it is pure.
package history

import (
	"bytes"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/packed"
)

// maxNames bounds the names of one entry, so that the largest fits a page.
const maxNames = 1000

// Entry is one change to one object. Its JSON is stored, so a field may be added and none changed.
type Entry struct {
	Time    metav1.Time              `json:"time"`
	Removal v1alpha1.ObjectReference `json:"removal"`
	// Run tells the removal's runs apart. A standing rule can change an object again within one.
	Run      string `json:"run"`
	Standing bool   `json:"standing,omitempty"`
	// Account is the ServiceAccount that made the change, as NAMESPACE/NAME.
	Account string                   `json:"account"`
	Object  v1alpha1.ObjectReference `json:"object"`
	// Outcome is Removed or Deleted; or, for work that was begun and not seen to end, how the object stood.
	Outcome v1alpha1.Outcome `json:"outcome"`
	// Removed names the finalizers, keys or fields that went, and MoreRemoved counts those that it has no room for.
	Removed     []string `json:"removed,omitempty"`
	MoreRemoved int      `json:"moreRemoved,omitempty"`
	// Impact counts what goes with the object, and DeletedAhead the contents that Excise itself deleted before it.
	Impact       Impact `json:"impact,omitzero"`
	DeletedAhead int32  `json:"deletedAhead,omitempty"`
	// Unconfirmed is true if the work was found done, and no write of Excise was seen to do it.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// BackupUntil is set if the removal had a backup, which is kept at least until then.
	BackupUntil *metav1.Time `json:"backupUntil,omitempty"`
}

// Impact is the part of a result's impact that is kept.
type Impact struct {
	Counts map[string]int32 `json:"counts"`
}

// With returns the entry for one result of the run that e describes. It takes names, and no message.
func (e Entry) With(result v1alpha1.Result, deletedAhead int32) Entry {
	e.Time, e.Object, e.Outcome = *result.Time, result.Target, result.Outcome
	e.Removed = result.Removed[:min(len(result.Removed), maxNames)]
	e.MoreRemoved = len(result.Removed) - len(e.Removed)
	e.Unconfirmed = len(result.Removed) == 0 && !deleted(result.Deletion) && deletedAhead == 0
	e.DeletedAhead = deletedAhead
	if result.Impact != nil && len(result.Impact.Counts) > 0 {
		e.Impact.Counts = result.Impact.Counts
	}
	return e
}

// deleted is false of a DELETE that found its object gone.
func deleted(d *v1alpha1.Deletion) bool {
	return d != nil && d.Outcome != v1alpha1.OutcomeNotFound && d.Outcome != v1alpha1.OutcomeReplaced
}

func (e Entry) final() bool {
	return e.Outcome == v1alpha1.OutcomeRemoved || e.Outcome == v1alpha1.OutcomeDeleted
}

func entriesOf(record *v1alpha1.RemovalRecord) ([]Entry, error) {
	if record.Format != v1alpha1.HistoryFormat {
		return nil, fmt.Errorf("it has format %d, which needs a newer plugin", record.Format)
	}
	lines, err := packed.Unpack(record.History.Entries)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for line := range bytes.Lines(lines) {
		var entry Entry
		err := json.Unmarshal(line, &entry)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
