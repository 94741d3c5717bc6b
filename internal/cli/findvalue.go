package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/needle"
	"excise.dev/excise/internal/search"
	"excise.dev/excise/internal/words"
)

type findValueOptions struct {
	lookOptions
	allNamespaces bool
	from          string
}

// holder is an object in which the value stands.
type holder struct {
	search.Sighting
	resource kube.Resource
}

func (p *plugin) findValueCommand() *cobra.Command {
	var o findValueOptions
	cmd := &cobra.Command{
		Use:     "find-value [-A] [--from SECRET:KEY]",
		GroupID: groupFind,
		Short:   "Find the copies of a secret value in Secrets and ConfigMaps",
		Long: `Find where a value stands in Secrets and ConfigMaps: under any key, as part of a longer
value, base64-encoded, in an annotation or a label, and in Helm's release history.

The value is read from standard input or from a Secret's key, and is compared on this
machine. It is sent nowhere and never printed.`,
		Example: `  # Where else is the password of Secret db?
  kubectl excise find-value --from db:password -A

  # Type or paste a leaked token, which is not shown
  kubectl excise find-value -A

  # Print the removals that take it out
  kubectl excise find-value -A -o manifest < token.txt`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // cobra's own message would quote it.
				return errors.New("the value is never an argument, which the shell's history and other users can see; " +
					"give it on standard input, or use --from")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return p.findValue(cmd, o) },
	}
	// A value that was typed as an argument and starts with a dash looks like a flag.
	cmd.SetFlagErrorFunc(func(*cobra.Command, error) error {
		return errors.New("a flag is unknown or has a wrong value; it is not repeated here, in case it is the secret")
	})
	addAllNamespacesFlag(cmd, &o.allNamespaces)
	cmd.Flags().StringVar(&o.from, "from", "", "Take the value from SECRET:KEY, in the current namespace")
	completeFlag(cmd, "from", p.completeSecretAndKey)
	addLookFlags(cmd, &o.lookOptions)
	p.addFleetFlags(cmd, &o.lookOptions)
	return cmd
}

func (p *plugin) findValue(cmd *cobra.Command, o findValueOptions) error {
	client, err := p.client(cmd)
	if err != nil {
		return err
	}
	value, err := p.readNeedle(cmd, client, o.from)
	if err != nil {
		return err
	}
	return look(p, cmd, o.lookOptions, func(c *cluster) (report[finding], error) { return p.search(cmd, c, value, o) })
}

func (p *plugin) search(cmd *cobra.Command, c *cluster, value needle.Needle, o findValueOptions) (report[finding], error) {
	found := newReport[finding](nil, nil)
	client, err := c.client(cmd)
	if err != nil {
		return found, err
	}
	found.namespace, err = c.namespace(o.allNamespaces)
	if err != nil {
		return found, err
	}
	for _, r := range []kube.Resource{kube.Secrets, kube.ConfigMaps} {
		err := search.FindValue(cmd.Context(), client, value, r, found.namespace, func(s search.Sighting) {
			if h := (holder{s, r}); s.Found() {
				found.Items, found.steps = append(found.Items, finding{c.label, h.ref(), h.places()}), append(found.steps, h.steps()...)
			}
			if s.Backup != "" {
				found.addUnseen(fmt.Sprintf("%s, a part of a backup; to delete that: kubectl delete removalbackup -n %s %s",
					r.Ref(s.Object), s.Object.Namespace, shellQuote(s.Backup)))
			}
			if s.CutShort {
				found.addUnseen(fmt.Sprintf("part of %s, which unpacks to more than %d MiB", r.Ref(s.Object), search.MaxUnpacked>>20))
			}
		})
		if err != nil {
			found.addUnseen(r.Resource + ": " + err.Error())
		}
	}
	found.print = func() { p.printFindings(found.Items) }
	return found, nil
}

func (p *plugin) readNeedle(cmd *cobra.Command, client *kube.Client, from string) (needle.Needle, error) {
	if from == "" {
		value, err := p.readSecretly(cmd.Context(), "Value to find (not shown): ", needle.MaxBytes+int64(len("\r\n"))+1)
		if err != nil {
			return needle.Needle{}, fmt.Errorf("reading standard input: %w", err)
		}
		n, err := needle.New(value)
		if err != nil {
			return n, usagef("standard input: %w", err)
		}
		return n, nil
	}
	name, key, _ := strings.Cut(from, ":")
	if name == "" || key == "" {
		return needle.Needle{}, usagef("--from takes SECRET:KEY, such as db:password")
	}
	namespace, err := p.namespace(false)
	if err != nil {
		return needle.Needle{}, err
	}
	secret := types.NamespacedName{Namespace: namespace, Name: secretName(name)}
	n, err := search.NeedleFrom(cmd.Context(), client, secret, key)
	if err != nil {
		return n, fmt.Errorf("--from: Secret %s: %w", secret, err)
	}
	return n, nil
}

// secretName takes NAME, or secret/NAME as kubectl prints it.
func secretName(typed string) string {
	if kind, name, ok := strings.Cut(typed, "/"); ok && slices.Contains([]string{"secret", "secrets"}, strings.ToLower(kind)) {
		return name
	}
	return typed
}

func (p *plugin) completeSecretAndKey(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	name, _, hasKey := strings.Cut(typed, ":")
	var candidates []string
	if !hasKey {
		for _, name := range p.namesOf(cmd, kube.Secrets.Resource, name) {
			candidates = append(candidates, name+":")
		}
		candidates, directive := offer(candidates, typed)
		return candidates, directive | cobra.ShellCompDirectiveNoSpace
	}
	for _, key := range p.keysOf(cmd, kube.Query{Name: secretName(name)}) {
		candidates = append(candidates, name+":"+key)
	}
	return offer(candidates, typed)
}

// keysOf lists, for a completion, the keys of the Secrets that a query finds.
func (p *plugin) keysOf(cmd *cobra.Command, query kube.Query) (keys []string) {
	query.Detail.Full = true
	p.eachObject(cmd, kube.Secrets.Resource, query, func(_ kube.Resource, o *kube.Object) bool {
		keys = append(keys, o.Secret.DataKeys()...)
		return len(keys) < maxCompletions
	})
	return keys
}

func (p *plugin) printFindings(findings []finding) {
	for _, f := range findings {
		p.out.linef("%s", bold(f.Target))
		for _, place := range f.Places {
			p.out.linef("  %s", place)
		}
	}
	if len(findings) == 0 {
		p.log.linef("The value is in none of the Secrets and ConfigMaps that were searched.")
	}
}

func (h holder) ref() v1alpha1.ObjectReference { return h.resource.Ref(h.Object) }

// release names the Helm revision that the object stores, if it is one.
func (h holder) release() string {
	if labels := h.Object.Labels; labels["owner"] == "helm" && strings.HasPrefix(h.Object.Name, "sh.helm.release.") {
		return fmt.Sprintf("Helm release %s, revision %s (%s)", labels["name"], labels["version"], labels["status"])
	}
	return ""
}

func (h holder) places() []string {
	keys := describePlaces("key", h.Keys)
	if release := h.release(); release != "" && len(keys) > 0 {
		keys = []string{release}
	}
	return slices.Concat(keys, describePlaces("annotation", h.Annotations), describePlaces("label", h.Labels))
}

func describePlaces(noun string, places []search.Place) (lines []string) {
	how := map[needle.Form]string{needle.Part: ", within a longer value", needle.Encoded: ", encoded", needle.WholeEncoded: ", encoded"}
	for _, place := range places {
		lines = append(lines, noun+" "+place.Name+how[place.Form])
	}
	return lines
}

// steps are the removals that take the value out of the object.
func (h holder) steps() (steps []step) {
	target := targetOf(h.ref())
	if release := h.release(); release != "" {
		consequence := "To delete it is to lose the rollback to that revision."
		if h.Object.Labels["status"] != "superseded" {
			consequence = "Without it Helm loses track of what is installed. First upgrade the release to another value."
		}
		return []step{{
			Comment: []string{fmt.Sprintf("%s stores %s, which holds the value.", h.ref(), release), consequence}, CommentedOut: true,
			Removal: &v1alpha1.ResourceRemoval{Spec: v1alpha1.ResourceRemovalSpec{Target: target}},
		}}
	}
	annotations := slices.DeleteFunc(slices.Clone(h.Annotations), func(place search.Place) bool {
		return place.Name == corev1.LastAppliedConfigAnnotation && h.CutWithKeys
	})
	comment := func(places ...[]string) []string {
		return []string{fmt.Sprintf("%s holds the value in: %s.", h.ref(), strings.Join(slices.Concat(places...), "; "))}
	}
	keys := h.Keys
	if h.resource.Is(kube.Secrets) && len(keys) > 0 {
		s := step{Comment: comment(describePlaces("key", keys)),
			Removal: &v1alpha1.SecretKeyRemoval{Spec: v1alpha1.SecretKeyRemovalSpec{Target: target.Selection, Keys: search.PlaceNames(keys)}}}
		s.Comment = append(s.Comment, wholeKeysGo(keys)...)
		steps, keys = append(steps, s), nil
	}
	if len(keys)+len(annotations)+len(h.Labels) > 0 {
		s := step{Comment: comment(describePlaces("key", keys), describePlaces("annotation", annotations), describePlaces("label", h.Labels))}
		s.Comment = append(s.Comment, wholeKeysGo(keys)...)
		s.Removal = &v1alpha1.FieldRemoval{Spec: v1alpha1.FieldRemovalSpec{Target: target,
			ConfigMapKeys: search.PlaceNames(keys), Annotations: search.PlaceNames(annotations), Labels: search.PlaceNames(h.Labels)}}
		steps = append(steps, s)
	}
	return steps
}

// wholeKeysGo warns of keys that hold more than the value.
func wholeKeysGo(keys []search.Place) []string {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key search.Place) bool { return key.Form.IsWhole() })
	if len(keys) == 0 {
		return nil
	}
	return []string{"Whatever else is in " + words.Named("key", search.PlaceNames(keys)) + " goes with it."}
}
