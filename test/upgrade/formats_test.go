package upgrade

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

// allResults returns what the plugin shows of a removal, with the results from its records.
func allResults(r Removal) []v1alpha1.Result {
	GinkgoHelper()
	var shown v1alpha1.FinalizerRemovalList
	Excise("show", r.GetKind()+"/"+r.GetName(), "-n", r.GetNamespace(), "-o", "json").Exits(0).Decode(&shown)
	return shown.Items[0].Status.Results
}

func recordedRun(ns string, _ *release) func() {
	Many(ns, 110)
	r := RemoveFinalizers(ns, "%s, %s, maxTargets: 110", bulk, hold)
	Expect(r.Ready("Completed").Run.Records).NotTo(BeEmpty())
	return func() {
		By("reading every result from the records")
		tune(r).Ready("Completed")
		Expect(allResults(r)).To(And(HaveLen(110), HaveEach(HaveField("Removed", ConsistOf(Held)))))
	}
}

func approvedRun(ns string, _ *release) func() {
	Many(ns, 120)
	const spec = bulk + ", finalizers: ['*'], maxTargets: 120"
	digest := RemoveFinalizers(ns, "%s, dryRun: true", spec).Ready("DryRun").PlanDigest
	open := holdFrom(ns, "cm-0114")
	r := RemoveFinalizers(ns, "%s, expectPlan: %q", spec, digest)
	before := r.Until(func(s Status) bool { return s.Summary != nil && s.Summary.Changed == 114 })
	Expect(before.Run.Records).NotTo(BeEmpty())
	later := ConfigMap(ns, "later", like)
	grown := Existing("v1", "ConfigMap", ns, "cm-0119").Patch(`{metadata: {finalizers: [%s, other.example.com/x]}}`, Held)
	return func() {
		By("finishing an approved run with what was approved, and nothing else")
		open()
		after := tune(r).Ready("Completed")
		Expect(after.StartTime).To(Equal(before.StartTime))
		Expect(after.Warnings).To(BeEmpty())
		r.Counts(119, 1, 0, 0)
		Expect(allResults(r)).To(HaveLen(120))
		Expect(StillHeld(ns)).To(Equal(2))
		Expect(later.Untouched() && grown.Untouched()).To(BeTrue())
	}
}

// essences returns what a restore must bring back.
func essences(objects ...Object) (all []string) {
	GinkgoHelper()
	for _, o := range objects {
		all = append(all, Essence(o.Now()))
	}
	return all
}

func backupsInSecrets(ns string, _ *release) func() {
	objects := []Object{
		Secret(ns, "deleted", "a"), Secret(ns, "keyed", "a", "b"), ConfigMap(ns, "held", hold),
		ConfigMap(ns, "marked", "labels: {a: b, c: d}, annotations: {e: f}").Patch(`{data: {g: h, i: j}}`),
	}
	whole := essences(objects...)
	removals := []Removal{
		RemoveResources(ns, "target: {apiVersion: v1, kind: Secret, name: deleted}, backup: {}"),
		RemoveKeys(ns, "target: {name: keyed}, keys: [a], backup: {}"),
		RemoveFinalizers(ns, "target: {%s, name: held}, %s, backup: {}", cm, hold),
		RemoveFields(ns, "target: {%s, name: marked}, labels: [a], annotations: [e], configMapKeys: [g], backup: {}", cm),
	}
	var before []Status
	for _, r := range removals {
		before = append(before, r.Ready("Completed"))
	}
	return func() {
		By("restoring the backup of each kind of removal, which does not remove it again")
		for i, r := range removals {
			Expect(Excise("restore", r.GetKind()+"/"+r.GetName(), "-n", ns, "--yes").Exits(0).Stdout).To(ContainSubstring("Restored"))
			Expect(tune(r).Ready("Completed").Run.Fingerprint).To(Equal(before[i].Run.Fingerprint), r.GetKind())
		}
		Expect(essences(objects...)).To(Equal(whole))
	}
}

func backupInFile(ns string, from *release) func() {
	objects := []Object{Secret(ns, "x", "a"), ConfigMap(ns, "x").Patch(`{data: {a: b}}`)}
	whole, file := essences(objects...), filepath.Join(GinkgoT().TempDir(), "x.backup")
	plugin := PluginCommand("delete", "secrets,configmaps", "x", "-n", ns, "--backup", file, "--yes")
	plugin.Path = filepath.Join(Cluster.Root, from.folder, "kubectl-excise")
	out, err := plugin.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", out)
	Expect(objects[0].Exists() || objects[1].Exists()).To(BeFalse())
	return func() {
		By("restoring a file that the released plugin wrote")
		Excise("restore", "-f", file, "--yes").Exits(0)
		Expect(essences(objects...)).To(Equal(whole))
	}
}
