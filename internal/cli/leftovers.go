package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"excise.dev/excise/internal/leftovers"
	"excise.dev/excise/internal/words"
)

func (p *plugin) leftoversCommand() *cobra.Command {
	var o lookOptions
	cmd := &cobra.Command{
		Use:     "leftovers DOMAIN",
		GroupID: groupFind,
		Short:   "Find what an uninstalled operator left behind",
		Long: `Find what stands under a domain and its subdomains, in the whole cluster: CRDs and their
objects, finalizers, labels, annotations, taints, webhook configurations and APIServices.
It changes nothing.

With -o manifest it prints the removals that clear it all, which DELETE those CRDs with
all of their objects. They are commented out while a Service behind the domain's
webhooks or APIServices has ready endpoints.`,
		Example: `  # What did the operator leave?
  kubectl excise leftovers mill.example.com

  # Clear it from here, after a preview and a question
  kubectl excise leftovers mill.example.com -o manifest | kubectl excise run -f -

  # Have Excise's operator clear it
  kubectl excise leftovers mill.example.com -o manifest | kubectl apply -f -`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			domain := strings.ToLower(args[0])
			if err := leftovers.CheckDomain(domain); err != nil {
				return usageError{err}
			}
			return look(p, cmd, o, func(c *cluster) (report[finding], error) { return p.leftovers(cmd, c, domain) })
		},
	}
	addLookFlags(cmd, &o)
	p.addFleetFlags(cmd, &o)
	return cmd
}

func (p *plugin) leftovers(cmd *cobra.Command, c *cluster, domain string) (r report[finding], err error) {
	client, err := c.client(cmd)
	if err != nil {
		return r, err
	}
	found, err := leftovers.Find(cmd.Context(), client, domain)
	if err != nil {
		return r, err
	}
	r = newReport[finding](nil, found.Gaps)
	for _, t := range found.Traces {
		r.Items = append(r.Items, finding{Context: c.label, Target: t.Ref(), Places: t.Places()})
	}
	if len(found.Traces) > 0 {
		r.Warnings, r.steps = summarizeLeftovers(found), leftoverSteps(found, p.operatorNamespace)
	}
	r.print = func() { p.printLeftovers(c, found) }
	return r, nil
}

func (p *plugin) printLeftovers(c *cluster, found *leftovers.Report) {
	if len(found.Traces) == 0 {
		p.log.linef("Nothing was found under %s.", found.Domain)
		return
	}
	width := 0
	for _, t := range found.Traces {
		width = max(width, len(t.Ref().String()))
	}
	for _, t := range found.Traces {
		p.out.linef("%s  %s", fmt.Sprintf("%-*s", width, t.Ref()), strings.Join(t.Places(), ", "))
	}
	p.out.linef("")
	p.log.linef("To clear it: %s | %s",
		c.command("kubectl excise leftovers "+found.Domain+" -o manifest"), c.command("kubectl excise run -f -"))
}

// summarizeLeftovers says what clearing it all would cost, and what is known of whether the operator still runs.
func summarizeLeftovers(found *leftovers.Report) []string {
	deleted, marked := map[leftovers.Role]int{}, 0
	for _, t := range found.Traces {
		if goesWhole(t) {
			deleted[t.Role]++
		} else if t.Role != leftovers.Instance && len(t.Finalizers)+len(t.Fields) > 0 {
			marked++
		}
	}
	total, parts := 0, []string{}
	for _, sort := range []struct {
		role leftovers.Role
		noun string
	}{{leftovers.Definition, "CRD"}, {leftovers.Instance, "custom resource"}, {leftovers.Webhooks, "webhook configuration"}, {leftovers.APIService, "APIService"}} {
		if n := deleted[sort.role]; n > 0 {
			total, parts = total+n, append(parts, words.Count(n, sort.noun))
		}
	}
	cost := "The manifest for " + found.Domain + " would delete " + words.Count(total, "object")
	if total > 0 {
		cost += " (" + strings.Join(parts, ", ") + ")"
	}
	lines := []string{cost + ", and take the domain's names off " + words.Count(marked, "other object") + "."}
	if len(found.Dependents) > 0 {
		var names []string
		for _, ref := range found.Dependents {
			names = append(names, ref.String())
		}
		lines = append(lines, "The garbage collector may then delete what those own, and whatever that owns: "+words.List(names)+
			". To keep one, first take its owner off: kubectl excise fields TYPE/NAME --owner '*/*'")
	}
	if len(found.Gaps) > 0 {
		lines = append(lines, "Not every kind could be listed, so there may be more.")
	}
	if why := found.Alive(); why != "" {
		return append(lines, "The operator may be alive, so every step is commented out: "+why+".")
	}
	for _, server := range found.Servers {
		lines = append(lines, server.String()+".")
	}
	if len(found.Servers) == 0 {
		lines = append(lines, "It has no webhook or APIService to show whether it still runs; make sure that it does not.")
	}
	return lines
}

// goesWhole reports whether the manifest deletes the object.
func goesWhole(t leftovers.Trace) bool {
	return t.Role != "" && (t.Role != leftovers.Webhooks || len(t.Foreign) == 0)
}
