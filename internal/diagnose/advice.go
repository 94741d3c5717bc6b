package diagnose

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/finalizers"
)

// adviseOnFinalizer gives a finalizer its evidence, and the step that takes it off.
func (d *Diagnoser) adviseOnFinalizer(ctx context.Context, cause *Cause) {
	holder, o := cause.Holder, cause.Holder.Object
	cause.Problem = strings.TrimPrefix(cause.Problem+", not taken off", ", ")
	cause.Evidence = d.writes.of(o, cause.Name, d.now())
	all, _ := d.webhooks(ctx)
	for _, service := range d.servicesOf(ctx, slices.DeleteFunc(all, func(w webhook) bool { return !question{finalizer: cause.Name}.concerns(w) })) {
		cause.Evidence = append(cause.Evidence, service.String())
	}
	if finalizers.NeedsBody(*holder.Resource) {
		read, _ := d.client.Get(ctx, *holder.Resource, o.Key(), whole)
		o = cmp.Or(read, o)
	}
	evidence := len(cause.Evidence)
	if finalizers.OfKubernetes(cause.Name) {
		cause.Evidence = append(cause.Evidence, "It is one of Kubernetes' own, which protect data or infrastructure")
	}
	if cause.Reason == v1alpha1.ReasonInUse {
		cause.Evidence = append(cause.Evidence, "The storage is still in use, so taking it off is refused until that has ended")
	}
	if why := d.protection(ctx, holder, false); why != "" {
		cause.Evidence = append(cause.Evidence, "Excise will not change it: "+why)
	}
	skips := append([]string{"the cleanup that the owner of " + cause.Name + " would do"}, finalizers.LeftBehind(*holder.Resource, o, []string{cause.Name})...)
	cause.Steps = []Step{{Text: cause.Cure, Skips: strings.Join(skips, ": "), ReadFirst: cause.Reason != "",
		Remedy: &Remedy{Item: holder, Finalizers: []string{cause.Name}, Judgement: len(cause.Evidence) > evidence}}}
}
