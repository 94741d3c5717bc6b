package action

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/words"
)

// preview tries each step on the object as it is. It works on a copy of the subject, since nothing is begun.
func (e *Executor) preview(ctx context.Context, s Subject, c Change, inside *Contents) (*Report, error) {
	var (
		accepted Change
		stays    string
	)
	for _, step := range c.Steps {
		report, err := e.perform(ctx, &s, step, inside)
		if errors.Is(err, errOccupied) && c.AwaitEnd {
			stays = staysUntilEmpty(step)
			break
		}
		if errors.Is(err, errOccupied) {
			return e.occupied(ctx, &s, c, step, inside)
		} else if report != nil || err != nil {
			return report, err
		}
		accepted.Steps = append(accepted.Steps, step)
		inside.ending = inside.ending || step.Verb == Delete
	}
	report := s.planned(e.Planner.Traits().Noun, accepted).Note(stays)
	report.Effects = c.Effects()
	if inside.ending && s.Resource.IsContainer() {
		look, err := inside.Get(ctx, e, &s)
		if err != nil {
			return nil, err
		}
		report.Note(census(look))
	}
	if c.AwaitEnd && s.Object.Terminating() {
		held, err := e.await(ctx, &s, c, inside)
		if err != nil {
			return nil, err
		}
		if report.Blockers = held.Blockers; c.Contents && len(held.Blockers) > 0 {
			report.Note("it is now " + diagnose.Describe(held.Blockers))
		}
	}
	return report.Note(c.Kept), nil
}

// census counts by kind what would go with a container.
func census(look *inventory.Inventory) string {
	counts := map[string]int{}
	for _, content := range Lasting(look) {
		counts[content.Resource.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	text := "with it would go " + strings.Join(parts, ", ")
	if len(parts) == 0 {
		text = "nothing was seen inside it"
	}
	if gaps := len(look.Gaps); gaps > 0 {
		text += "; " + words.Count(gaps, "kind") + " could not be listed"
	}
	return text
}

// Lasting returns what a container holds, less the Events, which come and go by themselves.
func Lasting(look *inventory.Inventory) []inventory.Item {
	return slices.DeleteFunc(slices.Clone(look.Items), func(c inventory.Item) bool {
		return c.Resource.IsEvent()
	})
}

// Skips says why ifInUse: Skip leaves an object out, or returns "".
func (e *Executor) Skips(ctx context.Context, s *Subject, c Change) (string, error) {
	if len(c.Steps) == 0 || c.Steps[0].IfInUse != v1alpha1.InUseSkip {
		return "", nil
	}
	return e.Usage.WhySkipped(ctx, *s.Resource, s.Object, c.Steps[0].Delete)
}
