package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/diagnose"
	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
)

// diagnoser reads as the user.
func (p *plugin) diagnoser(cmd *cobra.Command, c *cluster) (*diagnose.Diagnoser, error) {
	client, err := c.client(cmd)
	if err != nil {
		return nil, err
	}
	return diagnose.NewInteractive(inventory.NewInteractive(client)).WithGuards(p.guards(client)), nil
}

// heldObject is an item of what stuck and why print as JSON or YAML.
type heldObject struct {
	Context string                   `json:"context,omitempty"`
	Target  v1alpha1.ObjectReference `json:"target"`
	// Since is the deletionTimestamp.
	Since    metav1.Time        `json:"since,omitzero"`
	Blockers []v1alpha1.Blocker `json:"blockers"`
}

// reportOf has an item for each of these objects of a diagnosis.
func reportOf(c *cluster, found *diagnose.Report, objects []*diagnose.Node) report[heldObject] {
	r := newReport[heldObject](nil, found.Gaps)
	for _, n := range objects {
		r.Items = append(r.Items, heldObject{c.label, n.Ref(), metav1.NewTime(n.Object.Deleted), n.Blockers()})
	}
	for _, remedy := range found.Remedies() {
		r.steps = append(r.steps, step{Comment: remedy.Notes, Removal: removalFor(remedy), CommentedOut: remedy.Judgement})
	}
	return r
}

func removalFor(remedy *diagnose.Remedy) v1alpha1.Removal {
	switch {
	case remedy.Object == nil:
		return nil
	case len(remedy.Finalizers) > 0:
		return &v1alpha1.FinalizerRemoval{Spec: v1alpha1.FinalizerRemovalSpec{
			Target: targetOf(remedy.Ref()), Finalizers: remedy.Finalizers, IncludeContents: remedy.Contents,
		}}
	}
	removal := &v1alpha1.ResourceRemoval{Spec: v1alpha1.ResourceRemovalSpec{Target: targetOf(remedy.Ref())}}
	if remedy.Force {
		removal.Spec.Delete = &v1alpha1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	}
	return removal
}

// commandFor is a remedy as a command line, which shows a preview and asks.
func commandFor(remedy *diagnose.Remedy) string {
	if len(remedy.Finalizers) == 0 {
		command := "kubectl excise delete " + argumentsFor(remedy.Item)
		if remedy.Force {
			command += " --grace-period 0"
		}
		return command
	}
	command := "kubectl excise finalizers " + argumentsFor(remedy.Item)
	if remedy.Contents {
		command += " --include-contents"
	}
	if slices.ContainsFunc(remedy.Finalizers, func(name string) bool { return strings.HasPrefix(name, "-") }) {
		command += " --"
	}
	for _, name := range remedy.Finalizers {
		command += " " + shellQuote(name)
	}
	return command
}

// nextCommand is the one command that ends a cause, or "" where there is none or more should be read first.
func nextCommand(cause *diagnose.Cause, remedies []*diagnose.Remedy) string {
	switch {
	case cause.Reason == v1alpha1.ReasonAdmissionDenied, cause.Reason == v1alpha1.ReasonInUse:
		return "" // What refuses or uses is working, and may be right.
	case cause.Kind == kube.Nodes.Kind: // The machine may still be running.
		return ""
	case len(remedies) > 1:
		return ""
	case len(remedies) == 1:
		return commandFor(remedies[0])
	case cause.Reason == v1alpha1.ReasonNamespaceMissing:
		return "kubectl create namespace " + shellQuote(cause.Name)
	case cause.Kind == kube.Namespaces.Kind:
		return diagnose.WakeCommand(cause.Name)
	case cause.Kind == kube.CRDs.Kind:
		return "kubectl edit crd " + shellQuote(cause.Name)
	default:
		return ""
	}
}

// argumentsFor names an object on a command line.
func argumentsFor(c inventory.Item) string {
	r := c.Resource
	typed := strings.ToLower(r.Kind)
	switch {
	case c.Unconvertible != nil:
		typed += "." + r.Version + "." + r.Group
	case !kube.BuiltInGroup(r.Group): // Another group may have this kind too.
		typed += "." + r.Group
	}
	arguments := shellQuote(typed + "/" + c.Object.Name)
	if c.Object.Namespace != "" {
		arguments += " -n " + shellQuote(c.Object.Namespace)
	}
	return arguments
}

func subjectOf(b v1alpha1.Blocker) string {
	return v1alpha1.ObjectReference{Kind: b.Kind, Namespace: b.Namespace, Name: b.Name}.String()
}
