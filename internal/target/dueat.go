package target

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"excise.dev/excise/api/v1alpha1"
)

// timeLayouts are RFC 3339, kube-janitor's two shorter forms, and Kyverno's, which fits in a label.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04", time.DateOnly, "2006-01-02T150405Z"}

var weeks = regexp.MustCompile(`^([0-9]{1,8})w`)

// errNotATime does not quote the text, which may come from a Secret's annotation.
var errNotATime = errors.New("it gave neither a time since creation (90m, 7d, 2w), nor a time (2026-12-01T20:40), nor forever")

// parseDue reads the string that target.dueAt gave. The time is zero for an object that is never due.
func parseDue(text string, created time.Time) (time.Time, error) {
	const longest = 64
	if len(text) > longest {
		return time.Time{}, errNotATime
	}
	if strings.EqualFold(text, "forever") {
		return time.Time{}, nil
	}
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return checkDue(at)
		}
	}
	if term := weeks.FindStringSubmatch(text); term != nil {
		n, _ := strconv.Atoi(term[1]) // It is at most eight digits.
		text = strconv.Itoa(7*n) + "d" + text[len(term[0]):]
	}
	age, err := v1alpha1.Duration(text).Parse()
	if err != nil {
		return time.Time{}, errNotATime
	}
	if !isKnown(created) {
		return time.Time{}, errors.New("it gave a time since creation, and the object has no creationTimestamp")
	}
	return created.Add(age), nil
}

// isKnown is false for the times that programs write for a time that was never set.
func isKnown(at time.Time) bool { return at.Unix() > 0 }

func checkDue(at time.Time) (time.Time, error) {
	if !isKnown(at) {
		return time.Time{}, errors.New("it gave a time no later than 1970-01-01T00:00:00Z, which stands for none")
	}
	return at, nil
}
