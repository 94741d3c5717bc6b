package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

const (
	doomed = "test.example.com/doomed"
	kept   = "test.example.com/kept"
)

// world is the objects of one schedule, and what the schedule has done to them.
type world struct {
	kind, ns string
	features
	// digests are those of the approved plans, by group.
	digests map[string]string
	// planned are the objects that the first spec selects, and second those that a later spec does.
	planned, second []Object
	// spared have a group's label, and a feature keeps them.
	spared []Object

	mu sync.Mutex
	// sacred must not be written to again. disturbed are the planned ones that the schedule took out of the run.
	sacred    []Object
	disturbed map[types.UID]bool
	protected map[types.UID]bool
	// refused were Blocked when the operator was killed, and then it cannot claim the change that it finds.
	refused map[types.UID]bool
}

func newWorld(kind string, size int, f features) *world {
	w := &world{
		kind: kind, ns: NewNamespace(), features: f, digests: map[string]string{},
		disturbed: map[types.UID]bool{}, protected: map[types.UID]bool{}, refused: map[types.UID]bool{},
	}
	for i := range size {
		w.planned = append(w.planned, w.create(fmt.Sprint("a", i), "a", i))
	}
	for i := range 3 {
		w.second = append(w.second, w.create(fmt.Sprint("b", i), "b", i))
		w.sacred = append(w.sacred, w.create(fmt.Sprint("bystander", i), "none", i))
	}
	return w
}

// create makes an object with work to do. Objects differ by number, so that every path of a kind is taken.
func (w *world) create(name, group string, number int) Object {
	label := "labels: {group: " + group + "}"
	if w.picks == "ownerMissing" {
		label += ", ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: gone}]"
	}
	switch {
	case w.kind == "SecretKeyRemoval" && number%3 == 0: // Its last key goes, and so does the Secret.
		return Create(w.ns, `{apiVersion: v1, kind: Secret, metadata: {name: %s, %s}, stringData: {doomed: %s}}`, name, label, Marker)
	case w.kind == "SecretKeyRemoval":
		return Create(w.ns, `{apiVersion: v1, kind: Secret, stringData: {doomed: %s, kept: %[1]s}, metadata: {name: %s, %s,
			annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"doomed":"%[1]s"}}'}}}`, Marker, name, label)
	case w.kind == "FinalizerRemoval" && number%3 == 0:
		return ConfigMap(w.ns, name, label, "finalizers: ["+doomed+"]").Delete()
	case w.kind == "FinalizerRemoval":
		return ConfigMap(w.ns, name, label, "finalizers: [test.example.com/first, "+doomed+", "+kept+"]").Delete()
	case w.kind == "FieldRemoval" && number%3 == 0:
		return Create(w.ns, `{apiVersion: v1, kind: Secret, stringData: {kept: %s}, metadata: {name: %s, %s, annotations: {doomed: %[1]s,
			kubectl.kubernetes.io/last-applied-configuration: '{"metadata":{"annotations":{"doomed":"%[1]s"}}}'}}}`, Marker, name, label)
	case w.kind == "FieldRemoval":
		return Create(w.ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, %s, annotations: {doomed: x}}, data: {doomed: x, kept: x}}`, name, label)
	default:
		return ConfigMap(w.ns, name, label)
	}
}

func gone(o Object) bool {
	now := o.Now()
	return now == nil || now.GetUID() != o.GetUID()
}

// done reports whether what was to be removed is gone from this incarnation.
func (w *world) done(o Object) bool {
	now := o.Now()
	if now == nil || now.GetUID() != o.GetUID() {
		return true
	}
	return w.kind != "ResourceRemoval" && !strings.Contains(fmt.Sprint(now.Object["data"], now.GetFinalizers(), now.GetAnnotations()), "doomed")
}

// patch edits an object that the operator may delete at any moment, and reports whether it was still there.
func patch(o Object, patchType types.PatchType, body string) (Object, bool) {
	edited := Object{Unstructured: o.DeepCopy()}
	return edited, Admin.Patch(Ctx, edited.Unstructured, client.RawPatch(patchType, []byte(body))) == nil
}

// disturb does one thing to a planned object, as another writer would. A newer object is given the label only if
// the removal has a plan to keep it off.
func (w *world) disturb(how, index int, labelNewer bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	o := w.planned[index]
	if how == 1 && w.picks == "names" { // It needs no label to be selected.
		how = 2
	}
	switch how {
	case 0: // The finalizers move, or the resourceVersion does.
		if _, ok := patch(o, types.JSONPatchType, `[{"op":"test","path":"/metadata/finalizers/0","value":"test.example.com/first"},{"op":"remove","path":"/metadata/finalizers/0"}]`); !ok {
			patch(o, types.MergePatchType, `{"metadata":{"annotations":{"edited":"yes"}}}`)
		}
	case 1, 2:
		labels := map[int]string{1: `{"group":null}`, 2: `{"cleanup.excise.dev/protect":"true"}`}[how]
		if edited, ok := patch(o, types.MergePatchType, `{"metadata":{"labels":`+labels+`}}`); ok {
			w.sacred, w.disturbed[o.GetUID()] = append(w.sacred, edited), true
			w.protected[o.GetUID()] = how == 2
		}
	default:
		w.disturbed[o.GetUID()] = true
		patch(o, types.MergePatchType, `{"metadata":{"finalizers":null}}`)
		Expect(client.IgnoreNotFound(Admin.Delete(Ctx, o.DeepCopy()))).To(Succeed())
		if how == 3 {
			w.sacred = append(w.sacred, w.create(o.GetName(), map[bool]string{true: "a", false: "none"}[labelNewer], index))
		}
	}
}

// noteRefused notes the objects that a stored status gives as Blocked.
func (w *world) noteRefused() error {
	removals := &unstructured.UnstructuredList{}
	removals.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(w.kind + "List"))
	err := Admin.List(Ctx, removals, client.InNamespace(w.ns))
	for _, removal := range removals.Items {
		for _, result := range StatusOf(&removal).Results {
			if result.Outcome == v1alpha1.OutcomeBlocked {
				w.refused[result.Target.UID] = true
			}
		}
	}
	return err
}

func (w *world) undone(objects []Object) (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range objects {
		if !w.disturbed[o.GetUID()] && !w.done(o) {
			names = append(names, o.GetName())
		}
	}
	return names
}

// expectEnd is met by a run that will do no more. It is Ready, unless an object that it names was protected before its
// work was done: that one is Blocked, and the run Stalled.
func (w *world) expectEnd(g Gomega, status Status, objects []Object) {
	w.mu.Lock()
	defer w.mu.Unlock()
	g.Expect(status.Summary).To(HaveField("Pending", BeZero()), "%s", status)
	var blocked int64
	for _, o := range objects {
		result := status.Of(o.GetName())
		named := w.picks == "names" && w.kind != "FieldRemoval" // Over several kinds, names are a selector.
		if named && w.protected[o.GetUID()] && (!w.done(o) || result.Outcome == v1alpha1.OutcomeBlocked) {
			g.Expect(result).To(And(HaveField("Outcome", v1alpha1.OutcomeBlocked), HaveField("Reason", v1alpha1.ReasonProtected)))
			blocked++
		}
	}
	g.Expect(status.Summary.Blocked).To(Equal(blocked), "%s", status)
	if blocked > 0 {
		g.Expect(status.Is("Stalled") && status.Reason() == "Protected").To(BeTrue(), "%s", status)
	} else {
		g.Expect(status.Is("Ready")).To(BeTrue(), "%s", status)
	}
}

// check compares the last status with the cluster. The objects are those that the last spec selected.
func (w *world) check(status Status, objects []Object, once bool) {
	GinkgoHelper()
	Expect(w.undone(objects)).To(BeEmpty(), "planned objects were left undone")
	for _, o := range slices.Concat(w.sacred, w.spared) {
		Expect(o.Untouched()).To(BeTrue(), "%s was written to", o.GetName())
	}
	var mustCount, mayCount int64
	for _, o := range objects {
		if w.done(o) {
			mayCount++
		}
		if !w.disturbed[o.GetUID()] {
			if !w.refused[o.GetUID()] {
				mustCount++
			}
			if before := fmt.Sprint(o.Object["data"], o.GetFinalizers()); strings.Contains(before, "kept") {
				Expect(gone(o)).To(BeFalse(), "%s lost more than was named", o.GetName())
				Expect(fmt.Sprint(o.Now().Object["data"], o.Finalizers())).To(ContainSubstring("kept"))
			} else if once {
				Expect(gone(o)).To(BeTrue(), "%s should have gone", o.GetName())
			}
		}
	}
	results := slices.DeleteFunc(slices.Clone(status.Results), func(r v1alpha1.Result) bool {
		return r.Outcome == v1alpha1.OutcomeSkipped && slices.ContainsFunc(w.spared, func(o Object) bool { return o.GetUID() == r.Target.UID })
	})
	skipped := len(status.Results) - len(results)
	Expect(status.Summary.Changed).To(BeNumerically("<=", mayCount), "%s", status)
	if once { // A standing rule has no plan, so a crash can lose its latest counts.
		Expect(status.Summary.Matched).To(BeEquivalentTo(len(objects)+skipped), "%s", status)
		Expect(status.Summary.Changed).To(BeNumerically(">=", mustCount), "%s", status)
	}
	for _, result := range results {
		i := slices.IndexFunc(objects, func(o Object) bool { return o.GetUID() == result.Target.UID })
		Expect(i).NotTo(Equal(-1), "there is a result for an object that was not selected: %v", result)
		switch result.Outcome {
		case v1alpha1.OutcomeDeleted, v1alpha1.OutcomeNotFound, v1alpha1.OutcomeReplaced:
			Expect(gone(objects[i])).To(BeTrue(), "%v", result)
		case v1alpha1.OutcomeRemoved, v1alpha1.OutcomeAlreadyAbsent:
			Expect(w.done(objects[i])).To(BeTrue(), "%v", result)
		default:
			Expect(w.disturbed).To(HaveKey(result.Target.UID), "%v", result)
		}
	}
}
