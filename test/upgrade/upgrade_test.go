// Package upgrade lets the last release store removals, and checks what this checkout makes of them.
package upgrade

import (
	"flag"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestUpgrade(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Upgrade")
}

var released = flag.String("released", "", "the folder that hack/released.sh filled, relative to the checkout")

var _ = BeforeSuite(func() { Expect(*released).NotTo(BeEmpty(), "run this suite with make test-upgrade") })

var _ = DescribeTable("The exported Go API has no incompatible change", func(pkg string) {
	root, err := localcluster.Root()
	Expect(err).NotTo(HaveOccurred())
	apidiff := exec.Command(filepath.Join(root, "bin/apidiff"), "-incompatible", filepath.Join(*released, pkg+".api"), "./"+pkg)
	apidiff.Dir = root
	report, err := apidiff.CombinedOutput()
	Expect(string(report)).To(BeEmpty()) // apidiff exits 0 whatever it finds.
	Expect(err).NotTo(HaveOccurred())
},
	Entry(nil, "api/v1alpha1"),
	Entry(nil, "controllers"),
)

const (
	cm   = "apiVersion: v1, kind: ConfigMap"
	hold = "finalizers: [" + Held + "]"
	bulk = "target: {" + cm + ", selector: {matchLabels: {bulk: 'yes'}}}"
	like = "labels: {bulk: 'yes'}, " + hold
)

// Each of these has the released operator store something, and returns what must hold after the upgrade.
var stored = []func(namespace string) (check func()){finishedRuns, abandonedRun, standingRule, waitingRun, halfDoneRun}

var _ = It("After an upgrade of the chart and the operator, every stored run goes on as it should, and none runs again", func() {
	StartCluster(localcluster.Options{Chart: filepath.Join(*released, "charts/excise")})
	operator, err := Cluster.StartOperator(localcluster.OperatorOptions{Binary: filepath.Join(*released, "excise")})
	Expect(err).NotTo(HaveOccurred())
	var checks []func()
	for _, store := range stored {
		checks = append(checks, store(NewNamespace()))
	}
	Expect(operator.Terminate()).To(Succeed())

	Cluster.Chart = localcluster.Chart
	Expect(Cluster.Install()).To(Succeed())
	observer := Observe()
	_, err = Cluster.StartOperator(localcluster.OperatorOptions{})
	Expect(err).NotTo(HaveOccurred())
	for _, check := range checks {
		check()
	}
	observer.Check()
	CheckLogsAndEvents()
})

// tune edits a field that starts no new run. Only an edit makes the operator compare fingerprints.
func tune(r Removal) Removal { return r.Edit("timeout: 1h") }

func finishedRuns(ns string) func() {
	held, secret := ConfigMap(ns, "held", hold), Secret(ns, "s", "a", "b")
	ConfigMap(ns, "deleted")
	removals := []Removal{
		RemoveFinalizers(ns, `target: {%s, name: held}, %s`, cm, hold),
		RemoveKeys(ns, `target: {name: s}, keys: [a]`),
		RemoveResources(ns, `target: {%s, name: deleted}`, cm),
	}
	var before []Status
	for _, r := range removals {
		before = append(before, r.Ready("Completed"))
	}
	back := []Object{held.Patch(`{metadata: {%s}}`, hold), secret.Patch(`{stringData: {a: %s}}`, Marker), ConfigMap(ns, "deleted")}
	return func() {
		By("leaving finished runs finished")
		for i, r := range removals {
			after := tune(r).Ready("Completed")
			Expect(after.Run.Fingerprint).To(Equal(before[i].Run.Fingerprint), r.GetKind())
			Expect(after.CompletionTime).To(Equal(before[i].CompletionTime), r.GetKind())
			Expect(after.Results).To(Equal(before[i].Results), r.GetKind())
			Expect(back[i].Untouched()).To(BeTrue(), r.GetKind())
		}
		removals[0].Edit("runID: again").Ready("Completed")
		Expect(held.Finalizers()).To(BeEmpty())
	}
}

func abandonedRun(ns string) func() {
	Many(ns, 3)
	r := RemoveFinalizers(ns, `%s, %s, maxTargets: 2`, bulk, hold)
	Expect(r.Stalled("TooManyTargets").Run.Abandoned).To(BeTrue())
	Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {labels: null}}`) // Planned again, it would go ahead.
	return func() {
		By("leaving an abandoned run alone until it is edited")
		Consistently(StillHeld).WithArguments(ns).Should(Equal(3))
		Expect(r.Stalled("TooManyTargets").Run.Abandoned).To(BeTrue())
		tune(r).Ready("Completed")
		Expect(StillHeld(ns)).To(Equal(1))
	}
}

func standingRule(ns string) func() {
	ConfigMap(ns, "before", "labels: {bulk: 'yes'}")
	r := RemoveResources(ns, `%s, mode: Continuous`, bulk)
	before := r.Counts(1, 0, 0, 0)
	return func() {
		By("keeping a standing rule at work, with its count")
		after := ConfigMap(ns, "after", "labels: {bulk: 'yes'}")
		r.Counts(2, 0, 0, 0)
		Expect(after.Exists()).To(BeFalse())
		Expect(tune(r).Ready("Watching").StartTime).To(Equal(before.StartTime))
	}
}

func waitingRun(ns string) func() {
	o := ConfigMap(ns, "x", like)
	r := RemoveResources(ns, "%s", bulk)
	r.Until(func(s Status) bool { return s.Outcomes()["x"] == "Terminating" })
	return func() {
		By("seeing a delete through to its end")
		o.Patch(`{metadata: {finalizers: null}}`)
		Expect(r.Ready("Completed").Outcomes()).To(Equal(map[string]string{"x": "Deleted"}))
	}
}

func halfDoneRun(ns string) func() {
	Many(ns, 12)
	var upgraded atomic.Bool
	Webhook("Validating", ns, "configmaps", func(request *admissionv1.AdmissionRequest, gone <-chan struct{}) *admissionv1.AdmissionResponse {
		if request.Name >= "cm-0006" && !upgraded.Load() {
			<-gone
			return &admissionv1.AdmissionResponse{}
		}
		return nil
	})
	r := RemoveFinalizers(ns, "%s, %s", bulk, hold)
	before := r.Until(func(s Status) bool { return s.Summary != nil && s.Summary.Changed == 6 })
	Expect(before.Run.Plan).To(ConsistOf(HaveField("UIDs", HaveLen(6))))
	spared := []Object{ConfigMap(ns, "later", like), Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {%s}}`, hold)}
	return func() {
		By("finishing a half-done run with the rest of its plan, and nothing else")
		upgraded.Store(true)
		Expect(tune(r).Ready("Completed").StartTime).To(Equal(before.StartTime))
		r.Counts(12, 0, 0, 0)
		Expect(StillHeld(ns)).To(Equal(len(spared)))
		for _, o := range spared {
			Expect(o.Untouched()).To(BeTrue(), o.GetName())
		}
	}
}
