package kube

import (
	"slices"
	"strings"

	"excise.dev/excise/api/v1alpha1"
)

// Finding is one thing that is in the way, in parts that a printer can lay out.
type Finding struct {
	Kind, Namespace, Name string
	// Problem says how it is in the way, and Cure what to do. Command does that, if one can.
	Problem, Cure, Command string
	// Evidence is what was seen, such as the server's own words.
	Evidence []string
}

// Subject names the thing.
func (f Finding) Subject() string {
	return v1alpha1.ObjectReference{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name}.String()
}

// Message joins the parts.
func (f Finding) Message() string {
	cure := f.Cure
	if f.Command != "" {
		cure += ": " + f.Command
	}
	parts := append([]string{f.Problem, cure}, f.Evidence...)
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}

// Blocker is the finding as a status has it.
func (f Finding) Blocker() v1alpha1.Blocker {
	return v1alpha1.Blocker{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name, Message: f.Message()}
}

// Because makes these findings the blockers of e, and returns e.
func (e *Failure) Because(findings ...Finding) *Failure {
	e.Findings, e.Blockers = findings, nil
	for _, f := range findings {
		e.Blockers = append(e.Blockers, f.Blocker())
	}
	return e
}
