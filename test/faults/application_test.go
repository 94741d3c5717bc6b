package faults

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"path"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/history"
	. "excise.dev/excise/test/support"
)

// applications are targets that take other objects along, beside objects that must stay.
type applications struct {
	ns string
	// targets and along must go, and staying must not.
	targets, along, staying []Object
	// volumes has each target's volume, by the target's name.
	volumes map[string]Object
	// held, if set, is a target whose controller needs all the others.
	held *Object
}

func ownedBy(owners ...Object) string {
	references := ""
	for _, o := range owners {
		references += fmt.Sprintf("{apiVersion: v1, kind: %s, name: %s, uid: %s},", o.GetKind(), o.GetName(), o.GetUID())
	}
	return "ownerReferences: [" + references + "]"
}

func newApplications(random *rand.Rand) *applications {
	const label = "labels: {group: a}"
	a := &applications{ns: NewNamespace(), volumes: map[string]Object{}}
	bystander := ConfigMap(a.ns, "bystander")
	guarded := ConfigMap(a.ns, "guarded", label)
	protected := ConfigMap(a.ns, "protected", ownedBy(guarded), "labels: {"+v1alpha1.ProtectLabel+`: "true"}`)
	a.staying = []Object{bystander, guarded, protected}
	for i := range 3 + random.IntN(3) {
		name := fmt.Sprint("app", i)
		root := ConfigMap(a.ns, name, label)
		secret := Create(a.ns, `{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, stringData: {key: %s}}`, name, ownedBy(root), Marker)
		a.targets, a.along = append(a.targets, root), append(a.along, secret, ConfigMap(a.ns, name+"-leaf", ownedBy(secret)))
		a.staying = append(a.staying, ConfigMap(a.ns, name+"-shared", ownedBy(root, bystander)))
		if random.IntN(2) == 0 {
			a.addStorage(root)
		}
	}
	a.along = append(a.along, ConfigMap(a.ns, "common", ownedBy(a.targets[0], a.targets[1])))
	if random.IntN(2) == 0 {
		controller := Unique("mill")
		a.staying = append(a.staying, Create(a.ns, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: 0,
			selector: {matchLabels: {pod: mill}}, template: {metadata: {labels: {pod: mill}}, spec: {%s}}}}`, controller, Container))
		held := Object{Unstructured: Parse(`{apiVersion: v1, kind: ConfigMap, metadata: {name: held, ` + label + `}}`)[0]}
		held.SetNamespace(a.ns)
		held.SetFinalizers([]string{controller + ".example.com/grind"})
		Expect(Admin.Create(Ctx, held.Unstructured, client.FieldOwner(controller))).To(Succeed())
		a.held, a.targets = &held, append(a.targets, held)
	}
	return a
}

func (a *applications) addStorage(owner Object) {
	name, volume := owner.GetName(), a.ns+"-"+owner.GetName()
	a.volumes[name] = Create("", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi},
		accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Delete, csi: {driver: disk.example.com, volumeHandle: %[1]s},
		claimRef: {namespace: %s, name: %s}}}`, volume, a.ns, name)
	// A claim that the binder sees first waits for its next round, a quarter of a minute later.
	Eventually(func() any { return a.volumes[name].Now().Object["status"] }).Should(HaveKeyWithValue("phase", "Available"))
	claim := Create(a.ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
		spec: {volumeName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, ownedBy(owner), volume)
	Eventually(func() any { return claim.Now().Object["status"] }).Should(HaveKeyWithValue("phase", "Bound"))
	a.along, a.staying = append(a.along, claim), append(a.staying, a.volumes[name])
}

// inspect holds each delete to what must come before it.
func (a *applications) inspect(req request, noticeOf time.Duration, began time.Time) {
	if req.Method != http.MethodDelete || req.isDryRun() {
		return
	}
	name := path.Base(req.URL.Path)
	Expect(a.targets).To(ContainElement(HaveField("GetName()", name)), "something other than a target is deleted")
	if volume, has := a.volumes[name]; has {
		Expect(volume.Now().Object["spec"]).To(HaveKeyWithValue("persistentVolumeReclaimPolicy", "Retain"), "%s goes with its data", name)
	}
	if a.held != nil && name != a.held.GetName() {
		Expect(gone(*a.held)).To(BeTrue(), "%s goes while a controller may need it", name)
	}
	if now := Existing("v1", "ConfigMap", a.ns, name).Now(); noticeOf > 0 && now != nil && now.GetDeletionTimestamp() == nil {
		due, err := time.Parse(time.RFC3339, now.GetAnnotations()[v1alpha1.DueAnnotation])
		Expect(due, err).To(And(BeTemporally("<=", time.Now()), BeTemporally(">=", began.Add(noticeOf))), "%s goes without its notice", name)
	}
}

// finalize plays the controller.
func (a *applications) finalize() {
	if a.held == nil {
		return
	}
	if now := a.held.Now(); now != nil && now.GetDeletionTimestamp() != nil && time.Since(now.GetDeletionTimestamp().Time) > time.Second {
		patch(*a.held, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
	}
}

func uidsOf(objects ...[]Object) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, o := range slices.Concat(objects...) {
		uids.Insert(o.GetUID())
	}
	return uids
}

func namedBy(preview Status) sets.Set[types.UID] {
	named := sets.New[types.UID]()
	for _, result := range preview.Results {
		if result.Outcome != v1alpha1.OutcomePlanned {
			continue
		}
		named.Insert(result.Target.UID)
		if result.Impact != nil {
			for _, dependent := range result.Impact.Deletes {
				named.Insert(dependent.UID)
			}
		}
	}
	return named
}

// runApplications has a removal with cascades, volumes and stages meet a storm. Just what its preview named must disappear.
func runApplications(seed uint64, once bool) {
	random := rand.New(rand.NewPCG(seed, 2))
	a := newApplications(random)
	s := newStorm(random, a.ns, len(a.targets))
	spec := fmt.Sprintf("target: {apiVersion: v1, kind: ConfigMap, namespace: %s, selector: {matchLabels: {group: a}}}, "+
		"delete: {volumes: Retain, propagationPolicy: %s}", a.ns, []string{"Background", "Foreground"}[random.IntN(2)])
	preview := RemoveResources(System, "%s, dryRun: true", spec).Ready("DryRun")
	Expect(namedBy(preview)).To(Equal(uidsOf(a.targets, a.along)))

	var notice time.Duration
	switch chance := random.IntN(2) == 0; {
	case once && chance:
		spec += fmt.Sprintf(", expectPlan: %q", preview.PlanDigest)
	case !once:
		spec += ", mode: Continuous"
		if chance {
			notice = 2 * time.Second
			spec += ", notice: 2s"
		}
	}
	began := time.Now().Truncate(time.Second)
	s.inspect = func(req request) { a.inspect(req, notice, began) }
	s.begin()
	removal := RemoveResources(System, "%s", spec)
	var status Status
	left := slices.Concat(a.targets, a.along)
	s.await(func(g Gomega) {
		a.finalize()
		status = removal.Status()
		for len(left) > 0 && gone(left[0]) {
			left = left[1:]
		}
		g.Expect(len(left) == 0 && status.Is("Ready") && status.Summary.Pending == 0).To(BeTrue(), "up to %d are left; %s", len(left), status)
	})
	for _, o := range a.staying {
		Expect(o.Now()).To(HaveField("GetDeletionTimestamp()", BeNil()), "%s went, and no plan named it", o.GetName())
	}
	if once {
		Expect(status.Summary.Changed).To(BeEquivalentTo(len(a.targets)), "%s", status)
	}
	s.await(func(g Gomega) {
		var shown struct{ Items []history.Entry }
		Excise("history", "resourceremoval/"+removal.GetName(), "-n", System, "-o", "json").Exits(0).Decode(&shown)
		entered := sets.New[types.UID]()
		for _, entry := range shown.Items {
			entered.Insert(entry.Object.UID)
		}
		Expect(entered.Difference(uidsOf(a.targets))).To(BeEmpty(), "the history has what was not deleted")
		if !s.hasKilled() { // A crash loses the latest entries.
			g.Expect(entered).To(HaveLen(len(a.targets)), "the history lacks changes")
		}
	})
}
