package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/manifest"
)

// withBody reads a removal that lives in the cluster.
var withBody = kube.Detail{Full: true, Body: true}

func isRemoval(r kube.Resource) bool {
	return r.Group == v1alpha1.GroupVersion.Group && manifest.New(r.Kind) != nil
}

// removalKinds returns the kinds of removal that the cluster serves.
func removalKinds(cmd *cobra.Command, client *kube.Client) (kinds []kube.Resource, err error) {
	catalog, err := client.Discover(cmd.Context())
	if err != nil {
		return nil, err
	}
	for _, served := range catalog.Kinds {
		if i := slices.IndexFunc(served.Versions, isRemoval); i >= 0 {
			kinds = append(kinds, served.Versions[i])
		}
	}
	if len(kinds) == 0 {
		return nil, fmt.Errorf("this cluster has no removals, since the operator is not installed; %s works only on those", cmd.Name())
	}
	return kinds, nil
}

// getRemoval reads the removal that "TYPE/NAME" or "TYPE NAME" names.
func (p *plugin) getRemoval(cmd *cobra.Command, client *kube.Client, args []string) (kube.Resource, *kube.Object, error) {
	if _, _, err := splitObject(args); err != nil {
		return kube.Resource{}, nil, err
	}
	kinds, err := removalKinds(cmd, client)
	if err != nil {
		return kube.Resource{}, nil, err
	}
	r, o, err := p.getObject(cmd, args, withBody)
	if r.Kind != "" && !isRemoval(r) {
		return r, nil, usagef("%s is not a kind of removal, such as %s; list them with: kubectl get removals", r.Kind, kinds[0].Kind)
	}
	return r, o, err
}

func decodeRemoval(r kube.Resource, o *kube.Object) (v1alpha1.Removal, error) {
	removal := manifest.New(r.Kind)
	if err := json.Unmarshal(o.Body, removal); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", r.Ref(o), err)
	}
	return removal, nil
}

// removalList is the JSON and YAML of the commands that act, and of show.
type removalList struct {
	APIVersion string             `json:"apiVersion"`
	Kind       string             `json:"kind"`
	Items      []v1alpha1.Removal `json:"items"`
	// PlanDigest is that of a whole preview.
	PlanDigest string `json:"planDigest,omitempty"`
}

func listOf(removals ...v1alpha1.Removal) removalList {
	for _, removal := range removals {
		removal.SetManagedFields(nil)
	}
	return removalList{APIVersion: "v1", Kind: "List", Items: append([]v1alpha1.Removal{}, removals...)}
}

func refOf(removal v1alpha1.Removal) v1alpha1.ObjectReference {
	kind := removal.GetObjectKind().GroupVersionKind().Kind
	return v1alpha1.ObjectReference{Kind: kind, Namespace: removal.GetNamespace(), Name: removal.GetName()}
}
