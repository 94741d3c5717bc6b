package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

const (
	// completionTimeout and maxCompletions keep the Tab key from hanging a shell.
	completionTimeout = 3 * time.Second
	maxCompletions    = 1000
)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete)) // It fails only for a flag that was never added.
}

// offer keeps the candidates that continue what was typed. Shells evaluate completions, so it drops any that would
// need quotes.
func offer(candidates []string, typed string) ([]string, cobra.ShellCompDirective) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(candidate string) bool {
		return !strings.HasPrefix(candidate, typed) || words.Shell(candidate) != candidate
	})
	slices.Sort(candidates)
	return slices.Compact(candidates), cobra.ShellCompDirectiveNoFileComp
}

// withDeadline bounds the requests that a completion makes through cmd.Context.
func withDeadline(cmd *cobra.Command) (cancel func()) {
	ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTimeout)
	cmd.SetContext(ctx)
	return cancel
}

// completeObject completes "TYPE/NAME" and "TYPE NAME".
func (p *plugin) completeObject(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return p.completeObjectOf(func(kube.Resource) bool { return true })(cmd, args, typed)
}

// completeObjectOf is completeObject for some kinds only.
func (p *plugin) completeObjectOf(wanted func(kube.Resource) bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch kind, name, slash := strings.Cut(typed, "/"); {
		case len(args) == 1 && !strings.Contains(args[0], "/"):
			return offer(p.namesOf(cmd, args[0], typed), typed)
		case len(args) > 0:
			return offer(nil, typed)
		case slash:
			names := p.namesOf(cmd, kind, name)
			for i := range names {
				names[i] = kind + "/" + names[i]
			}
			return offer(names, typed)
		default:
			kinds, directive := offer(p.typeNames(cmd, wanted), typed)
			return kinds, directive | cobra.ShellCompDirectiveNoSpace
		}
	}
}

func (p *plugin) typeNames(cmd *cobra.Command, wanted func(kube.Resource) bool) (names []string) {
	defer withDeadline(cmd)()
	client, err := p.client(cmd)
	if err != nil {
		return nil
	}
	catalog, _ := client.Discover(cmd.Context()) // A completion has nowhere to show an error.
	for _, served := range catalog.Kinds {
		if slices.Contains(served.Verbs, "list") && wanted(served.Versions[0]) {
			names = append(names, served.Versions[0].GroupResource().String()+"/")
		}
	}
	return names
}

// namesOf lists the objects of a TYPE whose names have a prefix.
func (p *plugin) namesOf(cmd *cobra.Command, typed, prefix string) (names []string) {
	p.eachObject(cmd, typed, kube.Query{}, func(_ kube.Resource, o *kube.Object) bool {
		if strings.HasPrefix(o.Name, prefix) {
			names = append(names, o.Name)
		}
		return len(names) < maxCompletions
	})
	return names
}

// eachObject visits, for a completion, the objects of a TYPE in the current namespace. Errors end it early.
func (p *plugin) eachObject(cmd *cobra.Command, typed string, query kube.Query, visit func(kube.Resource, *kube.Object) bool) {
	defer withDeadline(cmd)()
	client, err := p.client(cmd)
	if err != nil {
		return
	}
	if query.Resource, err = resolveType(cmd.Context(), client, typed); err != nil {
		return
	}
	all, _ := cmd.Flags().GetBool("all-namespaces") // Not every command has it.
	if query.Namespace, err = p.namespace(all || !query.Resource.Namespaced); err == nil {
		_, _ = client.List(cmd.Context(), query, func(o *kube.Object) bool { return visit(query.Resource, o) })
	}
}

func (p *plugin) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return offer(p.namesOf(cmd, kube.Namespaces.Resource, typed), typed)
}

func (p *plugin) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := p.config().RawConfig()
	return offer(slices.Collect(maps.Keys(config.Contexts)), typed)
}
