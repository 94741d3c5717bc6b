package usage

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/inventory"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// selecting is something that picks objects by their labels.
type selecting struct {
	name     string
	selector labels.Selector
	// effect is what happens to an object that it no longer picks.
	effect string
}

// selectedBy warns of the controller, Services and DaemonSets that select an object now, and will not once these
// labels are gone. It says nothing of those that the account may not read.
func (ch *Checker) selectedBy(ctx context.Context, r kube.Resource, o *kube.Object, keys []string) []string {
	if len(keys) == 0 {
		return nil
	}
	all := ch.controllerSelecting(ctx, o)
	if r.Is(kube.Pods) {
		all = slices.Concat(all, ch.servicesSelecting(ctx, o.Namespace))
	} else if r.Is(kube.Nodes) {
		all = slices.Concat(all, ch.daemonSetsSelecting(ctx))
	}
	left := maps.Clone(o.Labels)
	maps.DeleteFunc(left, func(key, _ string) bool { return slices.Contains(keys, key) })
	var warnings []string
	for _, s := range all {
		if s.selector.Matches(labels.Set(o.Labels)) && !s.selector.Matches(labels.Set(left)) {
			requirements, _ := s.selector.Requirements()
			used := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
				return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key })
			})
			warnings = append(warnings, fmt.Sprintf("%s selects it by %s, and %s", s.name, words.Named("label", used), s.effect))
		}
	}
	return warnings
}

func (ch *Checker) controllerSelecting(ctx context.Context, o *kube.Object) []selecting {
	owner := o.Controller()
	if owner == nil {
		return nil
	}
	found, _ := inventory.Remember(ch.reader, "controller "+o.Namespace+"/"+string(owner.UID), func() ([]selecting, error) {
		catalog, err := ch.reader.Catalog(ctx)
		r, served := catalog.ForOwner(owner.APIVersion, owner.Kind)
		if err != nil || !served {
			return nil, err
		}
		key := types.NamespacedName{Name: owner.Name}
		if r.Namespaced {
			key.Namespace = o.Namespace
		}
		controller, err := kube.GetAs[struct {
			Spec struct {
				Selector json.RawMessage `json:"selector"`
			} `json:"spec"`
		}](ctx, ch.reader.Client, r, key)
		if err != nil {
			return nil, err
		}
		selector, err := parseSelector(controller.Spec.Selector)
		if err != nil {
			return nil, err
		}
		return []selecting{{owner.Kind + " " + owner.Name, selector, "will let go of it and make another"}}, nil
	})
	return found
}

// parseSelector reads both forms of spec.selector: a ReplicationController's plain map, and a label selector.
func parseSelector(raw json.RawMessage) (labels.Selector, error) {
	var plain labels.Set
	if json.Unmarshal(raw, &plain) == nil {
		return plain.AsSelector(), nil
	}
	var selector metav1.LabelSelector
	if err := json.Unmarshal(raw, &selector); err != nil {
		return nil, err
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

func (ch *Checker) servicesSelecting(ctx context.Context, namespace string) []selecting {
	found, _ := inventory.Remember(ch.reader, "services "+namespace, func() (all []selecting, err error) {
		err = kube.ListAs(ctx, ch.reader.Client, kube.Services, namespace, func(s *corev1.Service) {
			all = append(all, selecting{"Service " + s.Name, labels.SelectorFromSet(s.Spec.Selector), "will send it no more traffic"})
		})
		return all, err
	})
	return found
}

func (ch *Checker) daemonSetsSelecting(ctx context.Context) []selecting {
	found, _ := inventory.Remember(ch.reader, "daemonsets", func() (all []selecting, err error) {
		err = kube.ListAs(ctx, ch.reader.Client, kube.DaemonSets, "", func(s *appsv1.DaemonSet) {
			all = append(all, selecting{"DaemonSet " + s.Namespace + "/" + s.Name, labels.SelectorFromSet(s.Spec.Template.Spec.NodeSelector),
				"will delete its Pod there"})
		})
		return all, err
	})
	return found
}
