package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

type brakeOptions struct {
	suspend, all, allNamespaces bool
	output                      format
}

func (p *plugin) suspendCommand() *cobra.Command {
	return p.brakeCommand(true, &cobra.Command{
		Use:   "suspend (TYPE/NAME | --all [-A])",
		Short: "Stop removals at once, also in mid-run",
		Long: `Set spec.suspend on removals, without a question. Writes that are on their way may still land.

The field gets a manager of its own, so a Flux sync leaves it, unless the manifest in Git
sets spec.suspend too.`,
		Example: `  # Stop one removal
  kubectl excise suspend resourceremoval/old-previews -n excise-system

  # Stop every removal in the cluster
  kubectl excise suspend --all -A`,
	})
}

func (p *plugin) resumeCommand() *cobra.Command {
	return p.brakeCommand(false, &cobra.Command{
		Use:   "resume (TYPE/NAME | --all [-A])",
		Short: "Let suspended removals go on",
		Long: `Unset spec.suspend on removals, without a question.

With --all, only those that kubectl excise suspend stopped are resumed. One that was
suspended in another way may be waiting for someone's review: name it to resume it.`,
		Example: `  # Let one removal go on
  kubectl excise resume resourceremoval/old-previews -n excise-system

  # Undo kubectl excise suspend --all -A
  kubectl excise resume --all -A`,
	})
}

func (p *plugin) brakeCommand(suspend bool, cmd *cobra.Command) *cobra.Command {
	o := brakeOptions{suspend: suspend}
	cmd.GroupID, cmd.ValidArgsFunction = groupOperator, p.completeObjectOf(isRemoval)
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if o.all == (len(args) > 0) || (o.allNamespaces && !o.all) {
			return errors.New("give either TYPE/NAME, or --all with or without -A")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return p.brake(cmd, args, o) }
	cmd.Flags().BoolVar(&o.all, "all", false, "Work on every removal, of any kind, in the namespace")
	addAllNamespacesFlag(cmd, &o.allNamespaces)
	addOutputFlag(cmd, &o.output)
	return cmd
}

// brake goes on past a removal that it cannot change, since the others still need stopping.
func (p *plugin) brake(cmd *cobra.Command, args []string, o brakeOptions) error {
	client, err := p.client(cmd)
	if err != nil {
		return err
	}
	var (
		removals []v1alpha1.Removal
		errs     []error
	)
	err = p.eachRemoval(cmd, client, args, o.allNamespaces, func(r kube.Resource, object *kube.Object) {
		if removal, err := p.setBrake(cmd, client, r, object, o); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.Ref(object), err))
		} else {
			removals = append(removals, removal)
		}
	})
	if errs = append(errs, err); o.output.isData() {
		errs = append(errs, p.printData(o.output, listOf(removals...)))
	}
	if err = errors.Join(errs...); err == nil && len(removals) == 0 {
		p.log.linef("There are no removals here; -A looks in every namespace.")
	}
	return err
}

// eachRemoval visits the removal that args name or, with none, all.
func (p *plugin) eachRemoval(cmd *cobra.Command, client *kube.Client, args []string, allNamespaces bool, visit func(kube.Resource, *kube.Object)) error {
	if len(args) > 0 {
		r, o, err := p.getRemoval(cmd, client, args)
		if err == nil {
			visit(r, o)
		}
		return err
	}
	namespace, err := p.namespace(allNamespaces)
	if err != nil {
		return err
	}
	kinds, err := removalKinds(cmd, client)
	for _, r := range kinds {
		_, listErr := client.List(cmd.Context(), kube.Query{Resource: r, Namespace: namespace, Detail: withBody}, func(o *kube.Object) bool {
			visit(r, o)
			return cmd.Context().Err() == nil
		})
		err = errors.Join(err, listErr)
	}
	return err
}

func (p *plugin) setBrake(cmd *cobra.Command, client *kube.Client, r kube.Resource, object *kube.Object, o brakeOptions) (v1alpha1.Removal, error) {
	before, err := decodeRemoval(r, object)
	if err != nil {
		return nil, err
	}
	brake, was, after := kube.Clear, before.GetCommonSpec().Suspend, before
	if o.suspend {
		brake = kube.Hold
	} else if o.all {
		brake = kube.Release
	}
	if was || o.suspend {
		if object, err = client.SetBrake(cmd.Context(), r, object, brake); err != nil {
			return nil, err
		}
		if after, err = decodeRemoval(r, object); err != nil {
			return nil, err
		}
	}
	is := after.GetCommonSpec().Suspend
	var what string
	switch {
	case is != o.suspend && brake != kube.Release:
		return nil, errors.New("the server accepted the change, but spec.suspend is as it was; look for a mutating webhook or policy")
	case is != o.suspend:
		what = "stays suspended by " + words.List(suspendManagers(after)) + "; name it to resume it"
	case was && is:
		what = "was suspended already"
	case is:
		what = "suspended"
	case was:
		what = "resumed"
	default:
		what = "was not suspended"
	}
	if o.output == formatText {
		p.out.linef("%s %s", refOf(after), what)
	}
	for _, manager := range suspendManagers(before) {
		if was != is && manager != kube.SuspendManager {
			p.log.linef("%s %s had set spec.suspend of %s; if it applies a manifest that has the field, its next sync undoes this",
				yellow("warning:"), manager, refOf(after))
		}
	}
	return after, nil
}

// suspendManagers returns the field managers that own spec.suspend.
func suspendManagers(removal v1alpha1.Removal) (managers []string) {
	for _, entry := range removal.GetManagedFields() {
		var owned struct {
			Spec struct {
				Suspend *struct{} `json:"f:suspend"`
			} `json:"f:spec"`
		}
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) == nil && owned.Spec.Suspend != nil {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}
