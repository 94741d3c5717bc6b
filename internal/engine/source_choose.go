package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// approves reports whether the run may work on an object, as far as a preview has a say.
func (v *planning) approves(seen *observation, c action.Change) bool {
	_, approved := v.Approved[seen.Object.UID]
	return (v.Approved == nil || approved) && (!v.plan.sealed || !c.Dormant)
}

// choose judges the candidates by the others, now that all are known, and enters those that remain in the digest.
func (v *planning) choose(ctx context.Context) error {
	if v.plan.targets > len(v.candidates) {
		return nil // There are too many.
	}
	if err := v.checkTogether(ctx); err != nil {
		return err
	}
	for _, seen := range v.candidates {
		change := v.planner.Plan(&seen.Subject)
		switch approved := v.approves(seen, change); {
		case Settled(seen.outcome()):
			v.plan.targets, v.unchanged = v.plan.targets-countOf(approved), v.unchanged+1
		case !approved:
			seen.finding = finding{report: seen.Report(v1alpha1.OutcomeSkipped, "", "left alone, as it was not in the preview")}
			v.unchanged++
		case !change.Dormant:
			if err := v.enter(ctx, seen, change); err != nil {
				return err
			}
		}
	}
	return v.holding.Request(v.size)
}

// checkTogether finds which of the candidates go. One that stays can keep others, so it goes on until none is added.
func (v *planning) checkTogether(ctx context.Context) error {
	deletes := deletesTargets(v.Removal)
	v.deletes.reset()
	open := slices.DeleteFunc(slices.Clone(v.candidates), func(seen *observation) bool { return seen.report != nil })
	for _, seen := range open {
		if deletes && v.approves(seen, action.Change{}) {
			v.deletes.set(seen.Object.UID, time.Time{})
		}
	}
	for {
		stays := make([]bool, len(open))
		checks, ctx := errgroup.WithContext(ctx)
		checks.SetLimit(v.Concurrency)
		for i, seen := range open {
			checks.Go(func() (err error) {
				stays[i], err = v.stays(ctx, seen)
				return err
			})
		}
		if err := checks.Wait(); err != nil || !deletes || !slices.Contains(stays, true) {
			return err
		}
		var going []*observation
		for i, seen := range open {
			if stays[i] {
				v.deletes.set(seen.Object.UID, Never)
			} else {
				going = append(going, seen)
			}
		}
		open = going
	}
}

// stays reports whether other objects keep a candidate, and if so gives it its finding.
func (v *planning) stays(ctx context.Context, seen *observation) (bool, error) {
	in := v.situation(&seen.Subject, v.planner.Plan(&seen.Subject))
	var err error
	if in.veto, err = v.checkOthers(ctx, in); err != nil || in.veto.why == "" {
		return false, err
	}
	seen.finding = decide(in).finding
	return true, nil
}

// enter makes an object part of the digest.
func (v *planning) enter(ctx context.Context, seen *observation, change action.Change) error {
	seen.effects = change.Effects()
	v.lines = append(v.lines, digestLine(seen.Object.UID, seen.effects))
	if seen.Resource.IsContainer() && seen.report == nil && (change.Contents || slices.Contains(seen.effects, action.DeleteEffect)) {
		return v.enterContents(ctx, seen, change)
	}
	return nil
}

// enterContents makes what a container holds part of the plan.
func (v *planning) enterContents(ctx context.Context, container *observation, change action.Change) error {
	found, err := new(action.Contents).Get(ctx, v.executor, &container.Subject)
	if errors.Is(err, kube.ErrNotFound) || errors.Is(err, kube.ErrStale) {
		return nil // Its sync will tell what has become of it.
	}
	if err != nil {
		return err
	}
	if gap := found.Gap(inventory.Failed); gap != nil && (v.plan.sealed || v.spec.DryRun) {
		return gap.Cause // The digest would be that of a part.
	}
	if change.Contents {
		container.contents, err = v.lookInside(ctx, &container.Subject, found)
	}
	for _, content := range container.contents {
		v.size += objectBytes + content.Object.Size()
		if !Settled(content.outcome()) {
			v.lines = append(v.lines, digestLine(content.Object.UID, content.effects))
		}
	}
	if slices.Contains(container.effects, action.DeleteEffect) {
		for _, content := range action.Lasting(found) {
			v.lines = append(v.lines, digestLine(content.Object.UID, nil))
		}
	}
	return err
}

func digestLine(uid types.UID, effects []string) string { return fmt.Sprintf("%q %q", uid, effects) }

// digestOf hashes the distinct lines in order, with a line break between them. People keep the result in expectPlan.
func digestOf(lines []string) string {
	slices.Sort(lines)
	hash, separator := sha256.New(), ""
	for _, line := range slices.Compact(lines) {
		_, _ = io.WriteString(hash, separator+line)
		separator = "\n"
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
