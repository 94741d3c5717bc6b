package cli

import (
	"github.com/spf13/cobra"

	"excise.dev/excise/api/v1alpha1"
)

func (p *plugin) deleteCommand() *cobra.Command {
	var (
		flags specFlags
		spec  v1alpha1.ResourceRemovalSpec
		how   deleteFlags
	)
	cmd := &cobra.Command{
		Use:   "delete (TYPE/NAME | TYPE NAME... | TYPE -l SELECTOR | TYPE --all)",
		Short: "Delete objects, and see that they go",
		Long: `Delete objects, after a preview and a question, and wait until they are gone. If one
stays, say what holds it. No finalizer is removed.

The preview names all that goes with them, and the risks. An object is refused if that
would take a protected object, destroy a volume's data, or break something that stays.`,
		Example: `  # Delete a Job and its Pods
  kubectl excise delete job/migrate -n shop

  # Delete the failed Pods of every namespace, once they are a week old
  kubectl excise delete pods --all -A --older-than 7d --where 'object.status.phase == "Failed"'

  # Keep the newest three ConfigMaps of each app
  kubectl excise delete configmaps -l generated=true --keep-newest 3 --per-label app

  # Print a standing rule for the operator
  kubectl excise delete namespaces -l env=preview --older-than 14d --mode Continuous -o manifest`,
		ValidArgsFunction: p.completeTarget(&flags),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if spec.Target, err = p.wholeTarget(cmd, &flags, args); err != nil {
				return err
			}
			spec.Delete = how.options(cmd)
			return p.submit(cmd, &flags, &v1alpha1.ResourceRemoval{Spec: spec})
		},
	}
	addDeleteFlags(cmd, &how)
	choiceFlag(cmd, &how.order, "order", "Let controllers finalize their objects before what they need goes (the default), or not",
		v1alpha1.OrderDependency, v1alpha1.OrderNone)
	choiceFlag(cmd, (*v1alpha1.InUsePolicy)(&spec.IfInUse), "if-in-use",
		"For a Secret, ConfigMap, claim or ServiceAccount that something refers to",
		v1alpha1.InUseRefuse, v1alpha1.InUseSkip, v1alpha1.InUseRemove)
	addKindFlags(cmd, &flags)
	addSpecFlags(cmd, &flags)
	return cmd
}
