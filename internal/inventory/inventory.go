// Package inventory says what is there: a look at a namespace or the cluster, indexed by uid and by owner, that knows
// what it could not see. What it holds counts against the memory budget.
package inventory

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// Item is an object with its kind.
type Item struct {
	Resource *kube.Resource
	Object   *kube.Object
	// Unconvertible is set when the object cannot be read in its preferred version, through which Kubernetes
	// would delete it. Resource is then a version that works.
	Unconvertible *kube.Failure
}

// Ref identifies the object.
func (i Item) Ref() v1alpha1.ObjectReference { return i.Resource.Ref(i.Object) }

// Blocker names the object as something that is in the way.
func (i Item) Blocker(message string) v1alpha1.Blocker {
	return v1alpha1.Blocker{Kind: i.Resource.Kind, Namespace: i.Object.Namespace, Name: i.Object.Name, Message: message}
}

// Compare orders items by group, kind, namespace and name.
func Compare(a, b Item) int {
	if a.Resource != b.Resource {
		if order := cmp.Or(strings.Compare(a.Resource.Group, b.Resource.Group), strings.Compare(a.Resource.Kind, b.Resource.Kind)); order != 0 {
			return order
		}
	}
	return cmp.Or(strings.Compare(a.Object.Namespace, b.Object.Namespace), strings.Compare(a.Object.Name, b.Object.Name))
}

// Inventory is what one look found. Without gaps it is complete. It is never modified.
type Inventory struct {
	Items []Item
	Gaps  []Gap
	// Container is set when the items are the contents of a Namespace or CRD.
	Container Item

	indexed sync.Once
	byUID   map[types.UID]Item
	byOwner map[types.UID][]Item
}

// New puts items and gaps in order. Of an object that two groups serve, as with Events, it keeps the first.
func New(items []Item, gaps []Gap) *Inventory {
	slices.SortFunc(gaps, func(a, b Gap) int { return cmp.Compare(a.Cause.Message, b.Cause.Message) })
	slices.SortStableFunc(items, Compare)
	seen := make(map[types.UID]bool, len(items))
	items = slices.DeleteFunc(items, func(i Item) bool {
		again := seen[i.Object.UID] && i.Object.UID != ""
		seen[i.Object.UID] = true
		return again
	})
	return &Inventory{Items: items, Gaps: gaps}
}

func (i *Inventory) index() {
	i.byUID, i.byOwner = make(map[types.UID]Item, len(i.Items)), map[types.UID][]Item{}
	for _, item := range i.Items {
		i.byUID[item.Object.UID] = item
		for _, ref := range item.Object.Owners {
			i.byOwner[ref.UID] = append(i.byOwner[ref.UID], item)
		}
	}
}

// ByUID finds an object.
func (i *Inventory) ByUID(uid types.UID) (Item, bool) {
	i.indexed.Do(i.index)
	item, found := i.byUID[uid]
	return item, found
}

// Dependents returns the objects that name a uid as an owner. The caller must not modify them.
func (i *Inventory) Dependents(owner types.UID) []Item {
	i.indexed.Do(i.index)
	return i.byOwner[owner]
}

// Has reports whether any object of a kind was found.
func (i *Inventory) Has(r kube.Resource) bool {
	return slices.ContainsFunc(i.Items, func(item Item) bool { return item.Resource.Is(r) })
}

// Gap returns the first gap of a class, or nil.
func (i *Inventory) Gap(class GapClass) *Gap {
	if n := slices.IndexFunc(i.Gaps, func(g Gap) bool { return g.Class == class }); n >= 0 {
		return &i.Gaps[n]
	}
	return nil
}
