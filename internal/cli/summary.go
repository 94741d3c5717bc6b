package cli

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
)

// How many results of one outcome a summary lists.
const (
	someResults = 20
	everyResult = math.MaxInt
)

func readyOf(status *v1alpha1.RemovalStatus) metav1.Condition {
	if ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

func isReady(status *v1alpha1.RemovalStatus) bool {
	return readyOf(status).Status == metav1.ConditionTrue
}

func isStalled(status *v1alpha1.RemovalStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled)
}

// rank orders outcomes by how much they need the reader, and gives each its colour.
func rank(outcome v1alpha1.Outcome) (int, styled) {
	switch outcome {
	case v1alpha1.OutcomeBlocked:
		return 0, red(outcome)
	case v1alpha1.OutcomeTerminating, v1alpha1.OutcomeWaiting:
		return 1, yellow(outcome)
	case v1alpha1.OutcomeRemoved, v1alpha1.OutcomeDeleted, v1alpha1.OutcomePlanned:
		return 2, green(outcome)
	default:
		return 3, faint(outcome)
	}
}

// printSummary lists a status's results, blocked ones first and at most limit of each outcome, then its verdict.
func printSummary(out *printer, status *v1alpha1.RemovalStatus, limit int) {
	results := slices.SortedStableFunc(slices.Values(status.Results), func(a, b v1alpha1.Result) int {
		first, _ := rank(a.Outcome)
		second, _ := rank(b.Outcome)
		return cmp.Or(first-second, cmp.Compare(a.Outcome, b.Outcome))
	})
	width, total := 0, map[v1alpha1.Outcome]int{}
	for _, result := range results {
		width = max(width, len(result.Outcome))
		total[result.Outcome]++
	}
	indent, seen, said := strings.Repeat(" ", width+2), map[v1alpha1.Outcome]int{}, map[string]bool{}
	var held []string // The warnings of results that are not listed.
	for _, result := range results {
		_, outcome := rank(result.Outcome)
		if seen[result.Outcome]++; seen[result.Outcome] > limit {
			held = append(held, result.Warnings...)
			if seen[result.Outcome] == limit+1 {
				out.linef("%s%s  ... and %d more; -o json lists them", outcome, indent[len(result.Outcome)+2:], total[result.Outcome]-limit)
			}
			continue
		}
		out.linef("%s%s  %s", outcome, indent[len(result.Outcome)+2:], describeResult(result))
		for _, blocker := range result.Blockers {
			line := v1alpha1.ObjectReference{Kind: blocker.Kind, Namespace: blocker.Namespace, Name: blocker.Name}.String() + ": " + blocker.Message
			if !said[line] && !strings.Contains(result.Message, blocker.Message) {
				said[line] = true
				out.linef("%s  %s", indent, line)
			}
		}
		for _, warning := range result.Warnings {
			if !said[warning] {
				said[warning] = true
				out.linef("%s  %s %s", indent, yellow("warning:"), warning)
			}
		}
	}
	ready := readyOf(status)
	for _, warning := range slices.Concat(held[:min(len(held), limit)], status.Warnings) {
		if !said[warning] {
			said[warning] = true
			out.linef("%s %s", yellow("warning:"), warning)
		}
	}
	if status.Summary != nil && status.Summary.Matched > int64(len(results)) {
		out.linef("%d more are counted, but not on record.", status.Summary.Matched-int64(len(results)))
	}
	printVerdict(out, status, ready)
}

func describeResult(result v1alpha1.Result) string {
	if target := result.Target.String(); !strings.Contains(result.Message, target) {
		return strings.TrimSuffix(target+": "+result.Message, ": ")
	}
	return strings.TrimPrefix(result.Message, string(result.Outcome)+" ")
}

// printVerdict gives the counts where the condition's message would only repeat a result.
func printVerdict(out *printer, status *v1alpha1.RemovalStatus, ready metav1.Condition) {
	reason := yellow(ready.Reason)
	if isReady(status) {
		reason = green(ready.Reason)
	} else if isStalled(status) {
		reason = red("Stalled, " + ready.Reason)
	}
	message := ready.Message
	if len(status.Results) > 0 && status.Summary != nil && slices.ContainsFunc(status.Results, func(r v1alpha1.Result) bool {
		return r.Message != "" && strings.Contains(message, r.Message)
	}) {
		message = counts(*status.Summary)
	}
	out.linef("%s: %s", reason, message)
}
