package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Resume finishes the replacement of one Secret, if that was broken off.
func (r *Replacer) Resume(ctx context.Context, secret *kube.Object) error {
	return r.eachStaged(ctx, secret.Namespace, func(staged *corev1.Secret, next *kube.Object) error {
		if next.UID != secret.UID || next.Name != secret.Name {
			return nil
		}
		return r.resume(ctx, staged)
	})
}

// ResumeAll finishes the replacements that were broken off in a namespace, or with "" in all. Whoever may create a
// Secret can make a staged copy, so spares is asked about each, and one that is refused is only a warning.
func (r *Replacer) ResumeAll(ctx context.Context, namespace string, spares func(*kube.Object) (why string, err error)) (warnings []string, err error) {
	err = r.eachStaged(ctx, namespace, func(staged *corev1.Secret, next *kube.Object) error {
		why, err := spares(next)
		if err != nil {
			return err
		}
		if why != "" {
			warnings = append(warnings, fmt.Sprintf("Secret %s is not created from staged copy %s, since %s; restore the copy or delete it", next.Key(), keyOf(staged), why))
			return nil
		}
		err = r.resume(ctx, staged)
		// After an outage the Secret is still to be created, which only another try does.
		if err == nil || kube.Failed(err, v1alpha1.ReasonAPIUnavailable) || kube.Failed(err, v1alpha1.ReasonWebhookUnavailable) {
			return err
		}
		warnings = append(warnings, err.Error())
		return nil
	})
	return warnings, err
}

func (r *Replacer) resume(ctx context.Context, staged *corev1.Secret) error {
	_, err := r.finish(context.WithoutCancel(ctx), staged)
	if errors.Is(err, errNotDeleted) || errors.Is(err, kube.ErrStale) {
		return nil
	}
	return err
}

// eachStaged hands visit every staged copy with the Secret that it stands for, and returns the first error.
func (r *Replacer) eachStaged(ctx context.Context, namespace string, visit func(staged *corev1.Secret, next *kube.Object) error) error {
	var copies []*corev1.Secret
	q := kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: v1alpha1.StagedLabel + "=" + r.owner}
	err := r.client.ListRaw(ctx, q, func(body []byte) bool {
		if staged, err := decodeAs[corev1.Secret](body, nil); err == nil {
			copies = append(copies, staged)
		}
		return true
	})
	for _, staged := range copies {
		next, notOurs := original(staged)
		if notOurs != nil || ctx.Err() != nil {
			continue
		}
		shape, failure := kube.ShapeOf(next)
		if failure == nil {
			failure = visit(staged, shape)
		}
		err = cmp.Or(err, failure)
	}
	return cmp.Or(err, ctx.Err())
}
