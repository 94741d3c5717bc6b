package target

import (
	"fmt"
	"slices"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/words"
)

// Exclusion says why an object is not selected. The zero value means that it is.
type Exclusion struct {
	Why string
	// IfWork is true when the exclusion deserves a warning only if there was something to remove from the object.
	IfWork bool
	// notice is the warning about all such objects, given their count, the first of them, and its Why.
	notice string
}

const (
	whereFailed     = "target.where failed on %s, left alone (%s: %s); has() guards a field that may be absent"
	systemObject    = "%s that matched in a system namespace, left alone (%s: %s); to reach one, name its namespace in target.namespace"
	systemNamespace = "target.namespaceSelector skips %[1]s among the system namespaces (%[2]s); to reach one, name it in target.namespace"
)

// Omissions are the objects that were left out for a cause which a removal's author should hear of.
type Omissions map[v1alpha1.ObjectReference]Exclusion

// Set records how a name stands now, and reports whether that changes anything.
func (m Omissions) Set(ref v1alpha1.ObjectReference, e Exclusion) bool {
	ref.UID = ""
	before := m[ref]
	if e.notice == "" {
		delete(m, ref)
		return before.notice != ""
	}
	m[ref] = e
	return before != e
}

// Warnings has one warning for each cause.
func (m Omissions) Warnings() []string {
	counts, first := map[string]int{}, map[string]v1alpha1.ObjectReference{}
	for ref, e := range m {
		if counts[e.notice]++; counts[e.notice] == 1 || ref.String() < first[e.notice].String() {
			first[e.notice] = ref
		}
	}
	var warnings []string
	for notice, ref := range first {
		warnings = append(warnings, fmt.Sprintf(notice, words.Count(counts[notice], "object"), ref, m[ref].Why))
	}
	slices.Sort(warnings)
	return warnings
}
