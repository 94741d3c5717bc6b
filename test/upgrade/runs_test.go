package upgrade

import (
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"

	. "excise.dev/excise/test/support"
)

// tune edits a field that starts no new run. Only an edit makes the operator compare fingerprints.
func tune(r Removal) Removal { return r.Edit("timeout: 1h") }

func finishedRuns(ns string, _ *release) func() {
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

func abandonedRun(ns string, _ *release) func() {
	Many(ns, 3)
	r := RemoveFinalizers(ns, `%s, %s, maxTargets: 2`, bulk, hold)
	Expect(r.Stalled("TooManyTargets").Run.Abandoned).To(BeTrue())
	Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {labels: null}}`) // Planned again, it would go ahead.
	return func() {
		By("leaving an abandoned run alone until an edit addresses the cause")
		r.Until(isUpgraded)
		Expect(tune(r).Stalled("TooManyTargets").Run.Abandoned).To(BeTrue())
		Consistently(StillHeld).WithArguments(ns).Should(Equal(3))
		r.Edit("maxTargets: 3").Ready("Completed")
		Expect(StillHeld(ns)).To(Equal(1))
	}
}

func standingRule(ns string, _ *release) func() {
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

func waitingRun(ns string, _ *release) func() {
	o := ConfigMap(ns, "x", like)
	r := RemoveResources(ns, "%s", bulk)
	r.Until(func(s Status) bool { return s.Outcomes()["x"] == "Terminating" })
	return func() {
		By("seeing a delete through to its end")
		o.Patch(`{metadata: {finalizers: null}}`)
		Expect(r.Ready("Completed").Outcomes()).To(Equal(map[string]string{"x": "Deleted"}))
	}
}

func halfDoneRun(ns string, _ *release) func() {
	Many(ns, 12)
	open := holdFrom(ns, "cm-0006")
	r := RemoveFinalizers(ns, "%s, %s", bulk, hold)
	before := r.Until(func(s Status) bool { return s.Summary != nil && s.Summary.Changed == 6 })
	Expect(before.Run.Plan).To(ConsistOf(HaveField("UIDs", HaveLen(6))))
	spared := []Object{ConfigMap(ns, "later", like), Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {%s}}`, hold)}
	return func() {
		By("finishing a half-done run with the rest of its plan, and nothing else")
		open()
		Expect(tune(r).Ready("Completed").StartTime).To(Equal(before.StartTime))
		r.Counts(12, 0, 0, 0)
		Expect(StillHeld(ns)).To(Equal(len(spared)))
		for _, o := range spared {
			Expect(o.Untouched()).To(BeTrue(), o.GetName())
		}
	}
}

// holdFrom keeps the operator's writes to the ConfigMaps from a name on waiting, until open is called.
func holdFrom(ns, name string) (open func()) {
	var opened atomic.Bool
	Webhook("Validating", ns, "configmaps", func(request *admissionv1.AdmissionRequest, gone <-chan struct{}) *admissionv1.AdmissionResponse {
		if request.Name >= name && !opened.Load() {
			<-gone
			return &admissionv1.AdmissionResponse{}
		}
		return nil
	})
	return func() { opened.Store(true) }
}

// isUpgraded reports whether this checkout's operator has written the status.
func isUpgraded(s Status) bool { return s.Run.Settings != nil }

// emergencyStop suspends and resumes removals at each moment of an upgrade, and expects them to stay stalled.
func emergencyStop(from *release, reason string, removals [3]Removal) (afterUpgrade func()) {
	from.whileStopped = append(from.whileStopped, func() {
		removals[0].Edit("suspend: true")
		removals[1].Edit("suspend: true").Edit("suspend: false")
	})
	return func() {
		for _, r := range removals {
			r.Until(isUpgraded)
			r.Edit("suspend: true").Until(isUpgraded)
			r.Edit("suspend: false").Stalled(reason)
		}
	}
}

func emptyRuns(ns string, from *release) func() {
	var removals [3]Removal
	for i := range removals {
		removals[i] = RemoveResources(ns, "%s, mustMatch: true", bulk)
		removals[i].Stalled("NothingToRemove")
	}
	o, stop := ConfigMap(ns, "later", "labels: {bulk: 'yes'}"), emergencyStop(from, "NothingToRemove", removals)
	return func() {
		By("not firing a run that found nothing, for suspend and resume")
		stop()
		Consistently(o.Untouched).Should(BeTrue())
	}
}

func uncheckedRuns(ns string, from *release) func() {
	o := ConfigMap(ns, "x", "labels: {bulk: 'yes'}")
	Kubectl("delete", "validatingadmissionpolicybinding", "excise")
	probe := RemoveResources(ns, "target: {%s, name: absent}, mode: Continuous", cm)
	probe.Stalled("NotAllowed")
	probe.Delete()
	var removals [3]Removal
	for i := range removals {
		removals[i] = RemoveResources(ns, "%s, %s", bulk, from.unchecked)
		removals[i].Stalled("NotAllowed")
	}
	for _, r := range removals {
		r.Until(func(s Status) bool { return s.Run.Abandoned || s.Admission != nil })
	}
	Expect(Cluster.Install()).To(Succeed())
	AwaitPolicy()
	stop := emergencyStop(from, "NotAllowed", removals)
	return func() {
		By("not taking suspend and resume for the review of a run that nobody checked")
		stop()
		Consistently(o.Untouched).Should(BeTrue())
		for _, r := range removals {
			Expect(r.Status().Admission.Checked).To(BeFalse())
		}
		tune(removals[0]).Ready("Completed")
		Expect(o.Exists()).To(BeFalse())
	}
}
