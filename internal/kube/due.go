package kube

import (
	"time"

	"excise.dev/excise/api/v1alpha1"
)

// dueIn reads the annotation of a notice, in seconds. It is zero if there is no such time.
func dueIn(annotations map[string]string) int64 {
	text, annotated := annotations[v1alpha1.DueAnnotation]
	if !annotated {
		return 0
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil { // An owner who postpones may give only the day.
		at, err = time.Parse(time.DateOnly, text)
	}
	if err != nil {
		return 0
	}
	return at.Unix()
}

// Due is the time in the annotation of a notice, or zero.
func (o *Object) Due() time.Time {
	if o.due == 0 {
		return time.Time{}
	}
	return time.Unix(o.due, 0)
}

// SetDue sets the annotation of a notice or, given the zero time, takes it off.
func (p Patch) SetDue(o *Object, at time.Time) Patch {
	if at.IsZero() {
		return p.annotate(o, v1alpha1.DueAnnotation, "")
	}
	return p.annotate(o, v1alpha1.DueAnnotation, at.UTC().Format(time.RFC3339))
}
