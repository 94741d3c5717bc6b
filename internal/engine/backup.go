package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/backup"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/target"
)

// closeBackupWithin bounds the last note to a backup, which is made also when the run was stopped.
const closeBackupWithin = 5 * time.Second

// openBackup gives the session its keeper, if the spec asks for one.
func (s *session) openBackup() error {
	if s.spec.Backup == nil {
		return nil
	}
	if s.Backup == nil {
		return kube.Failf(v1alpha1.ReasonBackupFailed, "spec.backup is set, and there is nowhere to keep one")
	}
	store, err := s.Backup(s.client)
	if err == nil {
		s.keeper = backup.NewKeeper(s.client, store, s.Clock.Now)
	}
	return err
}

// backupAwaitsCommit holds a standing rule until the host has stored the run. After a crash it would otherwise begin
// another, and the copies made so far would not be restored with the rest. Any other run waits for its plan.
func (r *Run) backupAwaitsCommit() bool {
	return r.spec.Backup != nil && r.standing() && r.committed.Load() == 0
}

func (r *Run) closeBackup(ctx context.Context) {
	if r.keeper != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeBackupWithin)
		defer cancel()
		r.keeper.Close(ctx)
		r.keeper = nil
	}
}

func (s *session) backupWarnings() []string {
	if s == nil {
		return nil
	}
	return slices.Clone(s.unresumed)
}

// resumeReplacements gives the session its replacer, if the spec asks for one. A Secret whose replacement was broken
// off does not exist, so no source would find it: it is created before any source starts.
func (s *session) resumeReplacements(ctx context.Context) error {
	removal, ok := s.Removal.(*v1alpha1.SecretKeyRemoval)
	if !ok || removal.Spec.IfImmutable != v1alpha1.ImmutableReplace {
		return nil
	}
	// The name, unlike the uid, is the same when the removal is made again or run from a file.
	s.replacer = backup.NewReplacer(s.client, fmt.Sprint(removal.Namespace, "/", removal.Name))
	namespaces, err := s.selection.Namespaces(ctx, s.client, kube.Secrets, target.Omissions{})
	for _, namespace := range namespaces {
		if err == nil {
			var warnings []string
			warnings, err = s.replacer.ResumeAll(ctx, namespace, func(o *kube.Object) (string, error) { return s.sparesStaged(ctx, o) })
			s.unresumed = append(s.unresumed, warnings...)
		}
	}
	return err
}

// sparesStaged says why this run must not create the Secret that a staged copy stands for.
func (s *session) sparesStaged(ctx context.Context, o *kube.Object) (string, error) {
	switch _, approved := s.Approved[o.UID]; {
	case !o.Secret.Immutable:
		return "it is not immutable", nil
	case s.spec.DryRun:
		return "this is a preview", nil
	case !approved && (s.Approved != nil || s.spec.ExpectPlan != ""):
		return "it is not in the approved plan", nil
	}
	if why := s.selection.ExcludesByMetadata(kube.Secrets, o).Why; why != "" {
		return why, nil
	}
	_, why, err := s.selection.CheckGuards(ctx, kube.Secrets, o)
	return why, err
}

// expect tells the backup of the planned objects that are due now.
func (v *planning) expect() {
	var due []*action.Subject
	for _, seen := range v.objects {
		if v.keeper != nil && seen.report == nil && !seen.due.After(v.Clock.Now()) {
			due = append(due, &seen.Subject)
		}
	}
	v.executor.Expect(due)
}
