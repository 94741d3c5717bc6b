package e2e

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

// nextSecond waits until a new object gets a later creationTimestamp than o has.
func nextSecond(o Object) { time.Sleep(time.Until(o.GetCreationTimestamp().Add(time.Second))) }

var _ = Describe("A janitor's rule", func() {
	annotated := func(kind, name, key, value string) Object {
		GinkgoHelper()
		return Create(ns, `{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {%s: %q}}}`, kind, name, key, value)
	}

	It("honours janitor/ttl, janitor/expires and Kyverno's label on every kind, and names what it cannot read", func() {
		doomed := []Object{
			annotated("ConfigMap", "short", "janitor/ttl", "2s"), annotated("Secret", "short", "janitor/ttl", "0s"),
			annotated("ServiceAccount", "past", "janitor/expires", "2020-01-01T20:40"),
			ConfigMap(ns, "labelled", "labels: {cleanup.kyverno.io/ttl: 2020-01-01T204000Z}"),
			Namespace(NewNamespace()).Patch(`{metadata: {annotations: {janitor/ttl: 1s}}}`),
		}
		long := annotated("ConfigMap", "long", "janitor/ttl", "2w")
		spared := []Object{
			long, ConfigMap(ns, "plain"), annotated("ConfigMap", "forever", "janitor/ttl", "forever"),
			annotated("Secret", "odd", "janitor/ttl", Marker), annotated("ConfigMap", "future", "janitor/expires", "2999-01-01"),
		}
		DeferCleanup(func() { Namespace(ns).Delete() }) // Another run of these rules would find its objects.
		rules := slices.Concat(applySample("janitor-ttl"), applySample("janitor-expires"), applySample("kyverno-ttl"))
		Eventually(doomed).Should(HaveEach(HaveField("Now().GetAnnotations()", HaveKey(v1alpha1.DueAnnotation))))
		for _, rule := range rules {
			rule.Edit("notice: null")
		}
		ttl := rules[0]
		Eventually(doomed).Should(HaveEach(HaveField("Exists()", false)))
		s := ttl.Counts(2, 0, 1, 0)
		Expect(s.Of("long").Message).To(mention(long.GetCreationTimestamp().Add(14 * 24 * time.Hour).UTC().Format(time.RFC3339)))
		Expect(s.Warnings).To(haveOneThatMentions("target.dueAt", "Secret "+ns+"/odd"))
		Expect(spared).To(HaveEach(HaveField("Untouched()", true)))

		long.Patch(`{metadata: {annotations: {janitor/ttl: 1s}}}`)
		Eventually(long.Exists).Should(BeFalse())
	})

	It("deletes Jobs an hour after they finished, and in mode Once takes only what is due", func() {
		job := func(name, condition string, ago time.Duration) {
			Create(ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
				spec: {managedBy: example.com/nobody, template: {spec: {restartPolicy: Never, %s}}}}`, name, Container)
			if at := time.Now().Add(-ago).UTC().Format(time.RFC3339); condition != "" {
				first, end := "FailureTarget", ""
				if condition == "Complete" {
					first, end = "SuccessCriteriaMet", fmt.Sprintf(`"completionTime": %q,`, at)
				}
				if first == "SuccessCriteriaMet" && ServerBefore("1.31") {
					first = "example.com/Succeeded" // There the condition is only for a Job with a success policy.
				}
				Kubectl("patch", "-n", ns, "job/"+name, "--subresource=status", "-p", fmt.Sprintf(`{"status": {"startTime": %q, %s "conditions": [
					{"type": %q, "status": "True"}, {"type": %q, "status": "True", "lastTransitionTime": %[1]q}]}}`, at, end, first, condition))
			}
		}
		job("done", "Complete", 61*time.Minute)
		job("fresh", "Complete", time.Minute)
		job("running", "", 0)
		r := applySample("finished-jobs")[0]
		Expect(r.Counts(1, 0, 1, 0).Outcomes()).To(Equal(map[string]string{"done": "Deleted", "fresh": "Waiting"}))
		r.Edit("suspend: true").Until(func(s Status) bool { return s.Reason() == "Suspended" })
		job("failed", "Failed", 2*time.Hour)
		s := r.Edit("suspend: false, mode: Once").Ready("Completed")
		Expect(s.Outcomes()).To(Equal(map[string]string{"failed": "Deleted"}))
		Expect(s.Warnings).To(BeEmpty())
	})

	It("keeps the newest three ConfigMaps of each app, as more arrive, and counts none of them toward maxTargets", func() {
		generation := func(app string, n int) Object {
			return ConfigMap(ns, fmt.Sprint(app, n), `labels: {generated: "true", app: `+app+`}`)
		}
		loose := ConfigMap(ns, "loose", `labels: {generated: "true"}`)
		var web, db []Object
		for n := range 4 {
			web = append(web, generation("web", n))
			if n < 3 {
				db = append(db, generation("db", n))
			}
			nextSecond(web[n])
		}
		r := applySample("newest-configmaps")[0].Edit("maxTargets: 1")
		r.Counts(1, 0, 0, 0)
		Expect(web[0].Exists()).To(BeFalse())
		web = append(web, generation("web", 4))
		Expect(r.Counts(2, 0, 0, 0).Reason()).To(Equal("Watching"))
		Expect(web[1].Exists()).To(BeFalse())
		Expect(append(append(db, loose), web[2:]...)).To(HaveEach(HaveField("Untouched()", true)))
	})

	It("keeps an older object in the place of a newest one that someone deletes after the plan was made", func() {
		var objects []Object
		for n := range 3 {
			objects = append(objects, ConfigMap(ns, fmt.Sprint("v", n), "labels: {app: web}"))
			nextSecond(objects[n])
		}
		role := Account(ns, "slow", `{apiGroups: [""], resources: [configmaps], verbs: [get, list]}`)
		r := RemoveResources(ns, "target: {%s, selector: {matchLabels: {app: web}}, keepNewest: {count: 1}}, serviceAccountName: slow", cm)
		r.Counts(0, 0, 0, 2)
		objects[2].Delete()
		role.Patch(`{rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, delete]}]}`)
		Expect(r.Ready("Completed").Outcomes()).To(Equal(map[string]string{"v0": "Deleted", "v1": "Skipped"}))
		Expect(objects[1].Untouched()).To(BeTrue())
	})

	It("deletes old Secrets and claims that nothing refers to", func() {
		claim := func(name string) Object {
			return Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name)
		}
		doomed := []Object{Secret(ns, "stray", "a"), claim("idle")}
		spared := []Object{Secret(ns, "pull", "a"), claim("data"), Secret(ns, "history", "a").Patch(`{metadata: {labels: {owner: helm}}}`)}
		Pod(ns, "app", "imagePullSecrets: [{name: pull}]", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")
		r := applySample("unreferenced")[0]
		r.Ready("NothingToRemove")
		s := r.Edit("dryRun: false, target: {olderThan: 0s}").Ready("Completed")
		Expect(s.Outcomes()).To(Equal(map[string]string{"stray": "Deleted", "idle": "Deleted", "pull": "Skipped", "data": "Skipped"}))
		Expect(s.Of("pull").Message).To(mention("Pod " + ns + "/app"))
		Expect(doomed).To(HaveEach(HaveField("Exists()", false)))
		Expect(spared).To(HaveEach(HaveField("Exists()", true)))
	})

	It("deletes objects whose owners are all gone, and looks again at those that it spared", func() {
		stopCollector()
		owner := Create(ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: owner}}`)
		ConfigMap(ns, "orphan", ownedBy(imagined("batch/v1", "Job", "gone")))
		ConfigMap(ns, "replaced", ownedBy(imagined("v1", "ServiceAccount", "owner")))
		half := ConfigMap(ns, "half", ownedBy(imagined("batch/v1", "Job", "gone"), owner))
		spared := []Object{
			ConfigMap(ns, "plain"), ConfigMap(ns, "unserved", ownedBy(imagined("absent.example.com/v1", "Ghost", "casper"))),
			ConfigMap(ns, "forbidden", ownedBy(imagined("rbac.authorization.k8s.io/v1", "Role", "gone"))),
		}
		r := applySample("owner-gone")[0]
		s := r.Ready("Completed")
		Expect(s.Outcomes()).To(Equal(map[string]string{"orphan": "Deleted", "replaced": "Deleted"}))
		Expect(s.Warnings).To(haveOneThatMentions("2 objects", "cannot be looked up"))

		r.Edit("mode: Continuous, maxTargets: 1").Ready("Watching")
		Expect(half.Untouched()).To(BeTrue())
		owner.Delete()
		Expect(r.Counts(1, 0, 0, 0).Of("half").Outcome).To(Equal(v1alpha1.OutcomeDeleted))
		Expect(spared).To(HaveEach(HaveField("Untouched()", true)))
	})
})
