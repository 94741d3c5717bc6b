package backup

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// stage says when a kind is restored.
type stage int

const (
	containers stage = iota
	// settings and data come before anything that would make them anew, or start without them.
	settings
	data
	// pods come before podRules, which judge only new Pods and claims, and so had spared these.
	pods
	podRules
	// workloads is any other kind. Within it dependents come before their owners.
	workloads
	// gates can refuse or hold up any request while their server is missing.
	gates
	// reclaimPolicies wait for their claims to be bound.
	reclaimPolicies
)

var stages = map[string]stage{
	"customresourcedefinitions.apiextensions.k8s.io": containers,
	"namespaces": containers,

	"serviceaccounts":                        settings,
	"configmaps":                             settings,
	"persistentvolumes":                      settings,
	"storageclasses.storage.k8s.io":          settings,
	"priorityclasses.scheduling.k8s.io":      settings,
	"runtimeclasses.node.k8s.io":             settings,
	"roles.rbac.authorization.k8s.io":        settings,
	"clusterroles.rbac.authorization.k8s.io": settings,
	"networkpolicies.networking.k8s.io":      settings,

	"secrets":                                data,
	"persistentvolumeclaims":                 data,
	"services":                               data,
	"rolebindings.rbac.authorization.k8s.io": data,
	"clusterrolebindings.rbac.authorization.k8s.io": data,

	"pods":        pods,
	"limitranges": podRules,

	"resourcequotas":                                                 gates,
	"apiservices.apiregistration.k8s.io":                             gates,
	"validatingadmissionpolicies.admissionregistration.k8s.io":       gates,
	"validatingadmissionpolicybindings.admissionregistration.k8s.io": gates,
	"mutatingadmissionpolicybindings.admissionregistration.k8s.io":   gates,
	"validatingwebhookconfigurations.admissionregistration.k8s.io":   gates,
	"mutatingwebhookconfigurations.admissionregistration.k8s.io":     gates,
}

// turn is a place in the order of a restore. The items of one turn are restored side by side.
type turn struct {
	stage stage
	depth int
}

func (t turn) compare(other turn) int {
	return cmp.Or(cmp.Compare(t.stage, other.stage), cmp.Compare(t.depth, other.depth))
}

// item is one object of a backup.
type item struct {
	record
	// taken has the entries with its fields, the earliest first.
	taken []span
	// dependents name it as an owner. It would make needs anew, and empty, if it came back without them.
	dependents, needs []*item
	wanted, placed    bool
	// turn is when it is restored, and last when its owners and rules can be put on it.
	turn, last turn

	// result is that of the latest pass. Later turns read it.
	result Result
	// unusable marks an object that is not there to stay, and so holds back its contents and whatever needs it.
	unusable bool
	// absent is true if its name was seen to be free.
	absent bool
	// open is set between its turn and its last.
	open *progress
}

func (it *item) hasOwner(ref owner) bool { return slices.Contains(it.Owners, ref) }

func (it *item) is(r kube.Resource) bool { return it.resource().Is(r) }

// gone reports whether the object went, as opposed to losing some fields.
func (it *item) gone() bool { return it.whole || it.Remade }

func (it *item) stage() stage {
	s, known := stages[it.resource().GroupResource().String()]
	switch {
	case it.Reclaim != nil:
		return reclaimPolicies
	case known:
		return s
	default:
		return workloads
	}
}

// Restoration plans to restore the objects that the options pick, and what went with them.
func (b *Backup) Restoration(client *kube.Client, options Options) *Restoration {
	r := &Restoration{Options: options, backup: b, client: client, byUID: map[types.UID]*item{}, byKey: map[string]*item{}}
	items := b.items()
	r.link(items)
	r.pick(items)
	items = slices.DeleteFunc(items, func(it *item) bool { return !it.wanted })
	turns := map[turn]*wave{}
	at := func(t turn) *wave {
		turns[t] = cmp.Or(turns[t], &wave{})
		return turns[t]
	}
	slices.SortStableFunc(items, func(a, b *item) int { return compareTargets(a.Target, b.Target) })
	for _, it := range items {
		giveTurn(it)
	}
	for _, it := range items {
		r.giveLastTurn(it)
	}
	for _, it := range items {
		if !it.gone() { // It is there already, and waits only for the owners that it gets back.
			it.turn = it.last
		}
		at(it.turn).items = append(at(it.turn).items, it)
		if it.last != it.turn {
			at(it.last).finishing = append(at(it.last).finishing, it)
		}
	}
	for _, t := range slices.SortedFunc(maps.Keys(turns), turn.compare) {
		r.waves = append(r.waves, turns[t])
	}
	return r
}

func (r *Restoration) link(items []*item) {
	claims := map[string][]*item{} // By their names without the ordinal.
	for _, it := range items {
		if it.Reclaim != nil {
			continue
		}
		r.byUID[it.Target.UID], r.byKey[key(it.Target)] = it, it
		if i := strings.LastIndex(it.Target.Name, "-"); i > 0 && it.whole && it.is(kube.Claims) {
			if _, err := strconv.Atoi(it.Target.Name[i+1:]); err == nil {
				stem := it.Target.Namespace + "/" + it.Target.Name[:i]
				claims[stem] = append(claims[stem], it)
			}
		}
	}
	for _, it := range items {
		for _, ref := range it.Owners {
			o := r.byUID[ref.UID]
			if o == nil || !o.gone() || o == it {
				continue
			}
			o.dependents = append(o.dependents, it)
			if ref.Controller && it.whole && it.stage() < pods {
				o.needs = append(o.needs, it)
			}
		}
		if set, _ := stored[appsv1.StatefulSet](r, kube.StatefulSets, it); set != nil {
			for _, template := range set.Spec.VolumeClaimTemplates {
				it.needs = append(it.needs, claims[set.Namespace+"/"+template.Name+"-"+set.Name]...)
			}
		}
	}
}

// pick marks the items that are asked for, and to any depth what went with them.
func (r *Restoration) pick(items []*item) {
	with := map[string][]*item{} // By the write, container or claim that they went with.
	for _, it := range items {
		if it.gone() {
			for _, container := range containersOf(it) {
				with[container] = append(with[container], it)
			}
		}
		if it.Content {
			with[it.ID] = append(with[it.ID], it)
		}
		if claim := r.claimOf(it); claim != nil {
			with[key(*claim)] = append(with[key(*claim)], it)
		}
	}
	queue := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return r.Only != nil && !r.Only(it.resource(), it.Target) })
	for len(queue) > 0 {
		it := queue[0]
		queue = queue[1:]
		if it.wanted {
			continue
		}
		it.wanted = true
		if !it.gone() || r.Only == nil {
			continue
		}
		queue = append(append(append(queue, it.dependents...), it.needs...), with[key(it.Target)]...)
		if !it.Content {
			queue = append(queue, with[it.ID]...)
		}
	}
}

// containersOf returns the keys that the item's Namespace and CRD would have.
func containersOf(it *item) []string {
	return []string{
		key(kube.Namespaces.Ref(&kube.Object{Name: it.Target.Namespace})),
		key(kube.CRDs.Ref(&kube.Object{Name: it.resource().GroupResource().String()})),
	}
}

// giveTurn puts an owner after its dependents. In a cycle of owners, one comes before its dependent.
func giveTurn(it *item) turn {
	if !it.placed {
		it.placed, it.turn = true, turn{stage: it.stage()}
		for _, dependent := range it.dependents {
			if dependent.wanted && it.stage() == workloads && dependent.stage() == workloads {
				it.turn.depth = max(it.turn.depth, giveTurn(dependent).depth+1)
			}
		}
		it.last = it.turn
	}
	return it.turn
}

func (r *Restoration) giveLastTurn(it *item) {
	after := func(it *item, t turn) {
		if t.compare(it.last) > 0 {
			it.last = t
		}
	}
	for _, ref := range it.Owners {
		if o := r.restoring(ref.UID); o != nil {
			// An owner of the same turn is created beside it, so its uid is known only in the next.
			after(it, turn{o.turn.stage, o.turn.depth + 1})
		}
	}
	if namespace := r.byKey[containersOf(it)[0]]; it.whole && it.is(kube.Pods) && namespace != nil && namespace.whole {
		after(namespace, turn{stage: podRules})
	}
}

// restoring returns the item of this uid, if the object went and is to come back.
func (r *Restoration) restoring(uid types.UID) *item {
	if it := r.byUID[uid]; it != nil && it.wanted && it.gone() {
		return it
	}
	return nil
}

func compareTargets(a, b v1alpha1.ObjectReference) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// stored returns an item in its Go type, or nil unless it is a whole object of that kind.
func stored[T any](r *Restoration, kind kube.Resource, it *item) (*T, error) {
	if it == nil || !it.whole || !it.is(kind) {
		return nil, nil
	}
	c, err := r.backup.load(it)
	if err != nil {
		return nil, err
	}
	return decodeAs[T](encode(c.object), nil)
}
