package engine_test

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/status"
)

const (
	cleanup = "widget.example.com/cleanup"
	// parts selects the parts of an application by their label.
	parts = "target: {kinds: [configmaps, secrets, deployments.apps, widgets.widget.example.com], " + selected + "}"
	// The docs say how old a run's knowledge may be: of objects, and of what it reads whole.
	objectsLag, factsLag = time.Second, 5 * time.Second
)

// shop is a cluster with a garbage collector, volumes, and a controller that finalizes Widgets for as long as it has its credentials.
type shop struct {
	*cluster
	controller, credentials *item
	made                    int
}

// newShop takes how long each Widget's cleanup lasts, and what is to see each object's end.
func newShop(c *cluster, lasts func() time.Duration, onEnd func(*item, *write)) *shop {
	s := &shop{cluster: c}
	c.kinds = typesOf("ConfigMap", "Secret", "Namespace", claim, volume, "Deployment", "Widget")
	s.controller, s.credentials = c.add("Deployment", "shop", "widget-controller", label), c.add("Secret", "shop", "credentials", label)
	c.onEnd = func(o *item, cause *write) {
		onEnd(o, cause)
		if o.Kind == "Widget" {
			time.AfterFunc(lasts(), func() { s.finalize(o) })
		}
	}
	return s
}

func (s *shop) finalize(widget *item) {
	if s.now(s.controller) != nil && s.now(s.credentials) != nil {
		s.edit(widget, func(o *item) {
			o.Finalizers = slices.DeleteFunc(o.Finalizers, func(name string) bool { return name == cleanup })
		})
	}
}

// part makes an object with owners. A claim comes with a volume, which is returned too.
func (s *shop) part(kind string, fill func(*item), owners ...*item) []*item {
	s.made++
	name := fmt.Sprint("x", s.made)
	o := s.add(kind, "shop", name, func(o *item) {
		for _, owner := range owners {
			ref := metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.UID}
			if !o.ownedBy(owner.UID) {
				o.OwnerReferences = append(o.OwnerReferences, ref)
			}
		}
		switch kind {
		case "Widget":
			o.Finalizers = []string{cleanup}
		case claim:
			o.Spec.Volume = "disk-" + name
		}
		if fill != nil {
			fill(o)
		}
	})
	if kind != claim {
		return []*item{o}
	}
	return []*item{o, s.add(volume, "", o.Spec.Volume, func(v *item) {
		v.Spec = storage{Policy: "Delete", Claim: corev1.ObjectReference{Namespace: "shop", Name: name, UID: o.UID}}
	})}
}

func ownersOf(o *item) (names []string) {
	for _, ref := range o.OwnerReferences {
		names = append(names, ref.Name)
	}
	return names
}

func protect(o *item) { metav1.SetMetaDataLabel(&o.ObjectMeta, v1alpha1.ProtectLabel, "true") }

// application is a schedule that deletes objects which own others, or their namespace.
type application struct {
	*storm
	shop           *shop
	whole, ordered bool
	volumes        string
	approved       bool
	// calm is true if other writers change nothing that could keep a target.
	calm bool

	// all has every part that was made, and outsider is an owner that is not selected.
	all      []*item
	outsider *item
	// named has all that the preview said would go.
	named map[types.UID]bool
	// changed has when another writer last did something that bears on an object's end.
	changed map[types.UID]time.Time
	// ended are those that the removal's writes have made terminate.
	ended map[types.UID]bool
}

func newApplication(storm *storm, whole bool) *application {
	a := &application{
		storm: storm, whole: whole, ordered: storm.roll(8) > 0, volumes: []string{"", "Retain", "Delete"}[storm.roll(3)],
		approved: storm.once && storm.roll(2) == 0, calm: storm.roll(3) == 0,
		named: map[types.UID]bool{}, changed: map[types.UID]time.Time{}, ended: map[types.UID]bool{},
	}
	a.shop = newShop(a.cluster, func() time.Duration { return time.Duration(a.roll(3)*a.roll(20)) * time.Second }, a.checkEnd)
	a.outsider = a.shop.part("ConfigMap", nil)[0]
	a.all = []*item{a.outsider}
	for range 1 + a.roll(3) {
		a.all = append(a.all, a.shop.part("ConfigMap", label)...)
	}
	for range a.roll(3) {
		a.all = append(a.all, a.shop.part("Widget", label)...)
	}
	for range a.roll(9) {
		a.grow("ConfigMap", "ConfigMap", "Secret", "Widget", claim)
	}
	return a
}

// grow adds a dependent of one or two owners.
func (a *application) grow(kinds ...string) []*item {
	owners := slices.DeleteFunc(slices.Clone(a.all), func(o *item) bool {
		now := a.cluster.now(o)
		return o.Kind != "ConfigMap" || now == nil || now.DeletionTimestamp != nil
	})
	if len(owners) == 0 {
		return nil
	}
	chosen := []*item{owners[a.roll(len(owners))]}
	if a.roll(4) == 0 {
		chosen = append(chosen, owners[a.roll(len(owners))])
	}
	var fill func(*item)
	switch n := a.roll(20); {
	case n < 3:
		fill = label
	case n == 3 && !a.calm:
		fill = protect
	}
	made := a.shop.part(kinds[a.roll(len(kinds))], fill, chosen...)
	if len(made) == 2 && a.roll(3) == 0 {
		a.cluster.edit(made[1], func(o *item) { o.Spec.Policy = "Retain" })
	}
	a.all = append(a.all, made...)
	return made
}

func (a *application) spec() string {
	policy := []string{"Background", "Background", "Foreground", "Orphan"}[a.roll(4)]
	how := fmt.Sprintf("volumes: %q, order: %s", a.volumes, map[bool]string{true: "Dependency", false: "None"}[a.ordered])
	if a.whole {
		return "target: {apiVersion: v1, kind: Namespace, name: shop}, delete: {" + how + "}"
	}
	return parts + ", delete: {propagationPolicy: " + policy + ", " + how + "}"
}

func (a *application) play() {
	spec := a.spec()
	a.apply(&v1alpha1.ResourceRemoval{}, spec+", dryRun: true")
	a.after(time.Second)
	a.halt()
	refused := false
	for _, result := range a.run.Results() {
		a.named[result.Target.UID], refused = true, refused || result.Outcome != v1alpha1.OutcomePlanned
		if result.Impact != nil {
			for _, dependent := range result.Impact.Deletes {
				a.named[dependent.UID] = true
			}
		}
	}
	if a.approved {
		spec += ", expectPlan: '" + a.status().PlanDigest + "'"
	}
	for _, o := range a.cluster.sorted() {
		a.note(o.Kind, o.Name, o.Labels, o.Spec.Policy, ownersOf(o))
	}
	a.begin(a.checkWrite)
	a.apply(&v1alpha1.ResourceRemoval{}, spec+a.options([]int{0, 2, 3}[a.roll(3)]))
	a.blow(a.disturb)
	a.check(a.calm && !refused && a.ordered)
	a.checkAccounts(func(o *item) bool { return a.cluster.now(o) == nil })
}

// disturb does what another writer might.
func (a *application) disturb() {
	o := a.all[a.roll(len(a.all))]
	note := func(o *item) {
		a.cluster.mu.Lock()
		defer a.cluster.mu.Unlock()
		a.note("another writer's change bears on", o.Name)
		a.changed[o.UID], a.disturbed[o.UID] = time.Now(), true
	}
	switch how := a.roll(5); {
	case a.calm || how == 0:
		a.cluster.edit(o, func(o *item) { metav1.SetMetaDataLabel(&o.ObjectMeta, "edited", fmt.Sprint(time.Now().Unix())) })
	case how == 1:
		for _, made := range a.grow("ConfigMap", "Secret", claim) {
			note(made)
		}
	case o.Kind == volume && how < 4:
		note(o)
		a.cluster.edit(o, func(o *item) { o.Spec.Policy = "Delete" })
	case how < 4:
		note(o)
		a.cluster.edit(o, protect)
	default: // What the outsider owns with others now goes with those.
		gone := map[types.UID]bool{a.outsider.UID: true}
		for _, o := range a.all {
			if gone[o.Spec.Claim.UID] || slices.ContainsFunc(o.OwnerReferences, func(r metav1.OwnerReference) bool { return gone[r.UID] }) {
				gone[o.UID] = true
				note(o)
			}
		}
		a.cluster.edit(a.outsider, terminate)
	}
}

// mayHaveMissed reports whether another writer's change to an object came too late for a write to take it into account.
func (a *application) mayHaveMissed(o *item, w *write, lag time.Duration) bool {
	at, changed := a.changed[o.UID]
	return changed && w.sent.Sub(at) <= lag+a.delaySince(at, func(mishap) bool { return true })
}

func (a *application) checkWrite(w write) {
	o := w.before
	switch {
	case o.Kind == volume && (a.volumes != "Retain" || w.after.Spec.Policy != "Retain"):
		a.complain(o, "nobody asked for this write to it")
	case o.Kind != volume && !a.whole && o.Labels["group"] != "a":
		a.complain(o, "it was written to, and is no target")
	case o.Labels[v1alpha1.ProtectLabel] != "":
		a.complain(o, "it was written to, and is protected")
	case a.once && !status.HasPlan(a.status()):
		a.complain(o, "it was written to before the plan was stored")
	}
}

// checkEnd is called under the cluster's lock.
func (a *application) checkEnd(o *item, cause *write) {
	if cause == nil {
		return
	}
	a.note("ends:", o.Kind, o.Name)
	a.ended[o.UID] = true
	_, changed := a.changed[o.UID]
	with := ", and went with " + cause.before.Name
	if !a.named[o.UID] && (!changed || (a.approved && !a.mayHaveMissed(o, cause, factsLag))) {
		a.complain(o, "the preview did not name it"+with)
	}
	if o.Labels[v1alpha1.ProtectLabel] != "" && !a.mayHaveMissed(o, cause, objectsLag) {
		a.complain(o, "it was protected"+with)
	}
	if o.Kind == volume && a.volumes != "Delete" && !a.mayHaveMissed(o, cause, factsLag) {
		a.complain(o, "nobody chose that its data goes"+with)
	}
}

// check is told whether nothing stands in the removal's way.
func (a *application) check(free bool) {
	state := a.after(time.Second)
	for _, o := range a.cluster.sorted() {
		_, changed := a.changed[o.UID]
		if a.ordered && o.Kind == "Widget" && !changed {
			a.Expect(a.ended[o.UID]).To(BeFalse(), "Widget %s hangs, as its controller went first", o.Name)
		}
		a.Expect(free && a.named[o.UID]).To(BeFalse(), "%s was named, and is still there: %s %s", o.Name, state, a.message())
	}
	if free {
		a.Expect(state).To(MatchRegexp(`^Ready .*/0/0$`), a.message())
	}
	for _, result := range a.status().Results {
		there := slices.ContainsFunc(a.cluster.sorted(), func(o *item) bool { return o.UID == result.Target.UID })
		a.Expect(there && result.Outcome == v1alpha1.OutcomeDeleted).To(BeFalse(), result.Message)
	}
}
