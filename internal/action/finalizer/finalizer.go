// Package finalizer plans what a FinalizerRemoval does to one object.
package finalizer

import (
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

type planner struct {
	spec v1alpha1.FinalizerRemovalSpec
	// grace is terminatingFor, or nil where it is unset.
	grace *time.Duration
}

// New returns the planner of a FinalizerRemoval.
func New(spec v1alpha1.FinalizerRemovalSpec) (action.Planner, error) {
	p := &planner{spec: spec}
	if spec.TerminatingFor != "" {
		grace, err := spec.TerminatingFor.Parse()
		if err != nil {
			return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "terminatingFor: %v", err)
		}
		p.grace = &grace
	}
	return p, nil
}

func (p *planner) Traits() action.Traits {
	return action.Traits{Deletes: p.spec.Delete != nil, Contents: p.spec.IncludeContents, Noun: "finalizer", Sought: p.spec.Finalizers}
}

// Detail asks for the body of a Namespace, whose spec has finalizers too, and of the kinds that can leak
// something outside the cluster.
func (*planner) Detail(r kube.Resource) kube.Detail {
	whole := r.Is(kube.Namespaces) || finalizers.NeedsBody(r)
	return kube.Detail{Full: whole, Body: whole}
}

func (*planner) Present(r kube.Resource, o *kube.Object) []string { return kube.AllFinalizers(r, o) }

func (p *planner) Plan(s *action.Subject) action.Change {
	r, o := *s.Resource, s.Object
	all := kube.AllFinalizers(r, o)
	taking, spared := Match(p.spec.Finalizers, all)
	c := action.Change{Kept: keptRemark(spared)}
	if s.Role == action.Target {
		c.AwaitEnd, c.Contents = p.spec.Delete != nil || p.spec.IncludeContents, p.spec.IncludeContents
	}
	switch {
	case s.Role == action.UnconvertibleContent && !o.Terminating():
		c.Steps = []action.Step{{Verb: action.Delete, Warnings: []string{"Kubernetes cannot delete it, as the conversion webhook of " +
			r.GroupResource().String() + " does not answer, so Excise does that through version " + r.Version}}}
	case s.Role == action.Target && p.spec.Delete != nil:
		c.Steps = action.DeleteSteps(s, *p.spec.Delete, p.spec.IfInUse)
	}
	switch {
	case len(c.Steps) > 0:
	case !o.Terminating():
		c.Dormant = p.grace != nil || p.spec.IncludeContents
	case p.grace != nil:
		c.Due = o.Deleted.Add(*p.grace)
	}
	c.AwaitEnd = c.AwaitEnd || (s.Role != action.Target && s.Deletion != nil && len(taking) == 0 && len(s.Removed) == 0)
	if r.IsContainer() {
		c.Steps = append(c.Steps, containerSteps(r, o, taking, len(action.Without(all, taking)) == 0)...)
	} else if len(taking) > 0 {
		step := patch(r, o, taking)
		// The decision rested on its owner references too, or on the annotation by which a notice is postponed.
		if t := p.spec.Target; t.OwnerMissing || t.KeepNewest != nil || p.spec.Notice != "" {
			step.Patch = kube.GuardVersion(o).RemoveFinalizers(o, taking)
		}
		step.Requires, step.IfInUse = action.StorageUnused, p.spec.IfInUse
		c.Steps = append(c.Steps, step)
	}
	for i := range c.Steps { // Whichever step ends the object releases its volumes.
		c.Steps[i].Delete.Volumes = ptr.Deref(p.spec.Delete, v1alpha1.DeleteOptions{}).Volumes
	}
	if !c.HasWork() && o.Terminating() && len(spared) > 0 {
		c.Warnings = []string{"it is terminating, and is still held by " + words.List(all) + "; a pattern spares " + words.List(spared) +
			", so check what that protects, and then name it in spec.finalizers"}
	}
	return c
}

func patch(r kube.Resource, o *kube.Object, taking []string) action.Step {
	// Where the decision rested on more than the labels, the whole object is held.
	guard := kube.GuardLabels
	if o.Verdict != nil || r.IsContainer() || r.Is(kube.Volumes) {
		guard = kube.GuardVersion
	}
	warnings := slices.Concat(finalizers.LeftBehind(r, o, taking), returns(o, taking))
	return action.Step{Taking: taking, Patch: guard(o).RemoveFinalizers(o, taking), Warnings: warnings}
}

// containerSteps takes last the finalizer with which Kubernetes keeps a container until it is empty. Where someone
// has forced that off already, any last finalizer does its job.
func containerSteps(r kube.Resource, o *kube.Object, taking []string, takesAll bool) []action.Step {
	others := action.Without(taking, []string{finalizers.Namespace, finalizers.CRD})
	var steps []action.Step
	add := func(names []string, requires action.Requirement) {
		if inMetadata := action.Among(names, o.Finalizers); len(inMetadata) > 0 {
			steps = append(steps, patch(r, o, inMetadata))
			steps[len(steps)-1].Requires = requires
		}
		if inSpec := action.Among(names, kube.SpecFinalizers(r, o)); len(inSpec) > 0 {
			steps = append(steps, action.Step{Verb: action.Finalize, Taking: inSpec, Requires: requires})
		}
	}
	add(others, 0)
	if keepers := action.Without(taking, others); len(keepers) > 0 {
		add(keepers, action.SeenEmpty)
	} else if takesAll && len(steps) > 0 {
		steps[len(steps)-1].Requires = action.NothingSeenInside
	}
	return steps
}
