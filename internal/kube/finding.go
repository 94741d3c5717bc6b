package kube

import (
	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/lists"
	"excise.dev/excise/internal/words"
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
	return words.Clauses(append([]string{f.Problem, cure}, f.Evidence...)...)
}

// Blocker is the finding as a status has it.
func (f Finding) Blocker() v1alpha1.Blocker {
	return v1alpha1.Blocker{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name, Message: f.Message()}
}

// Because makes these findings the blockers of e, and returns e.
func (e *Failure) Because(findings ...Finding) *Failure {
	e.Findings, e.Blockers = findings, lists.Map(findings, Finding.Blocker)
	return e
}
