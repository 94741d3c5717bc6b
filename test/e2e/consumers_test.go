package e2e

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("The consumers of a Secret", func() {
	const (
		removeOld = `target: {name: app}, keys: [old]`
		keyRef    = `env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: app, key: old}}}]`
		needsEnv  = `containers: [{name: main, image: app, ` + keyRef + `}]`
		items     = `items: [{key: old, path: old}]`
	)
	workload := func(kind, name, more, podSpec string) Object {
		return Create(ns, `{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
			template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s}}, %[3]s}}`, kind, name, more, podSpec)
	}
	pod := func(name, spec string) Object {
		return Create(ns, `{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {%s}}`, name, spec)
	}
	BeforeEach(func() { Secret(ns, "app", "keep", "old") })

	It("are found in every kind of workload, container and volume, and named once", func() {
		workload("Deployment", "api", "replicas: 3", needsEnv)
		workload("StatefulSet", "db", "replicas: 0", Container+`, initContainers: [{name: init, image: app, `+keyRef+`}]`)
		workload("DaemonSet", "agent", "", Container+`, volumes: [{name: v, secret: {secretName: app, `+items+`}}]`)
		workload("ReplicaSet", "bare", "replicas: 0", Container+`, volumes: [{name: v, projected: {sources: [{secret: {name: app, `+items+`}}]}}]`)
		template := `template: {spec: {restartPolicy: Never, ` + needsEnv + `}}`
		Create(ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {%s}}`, template)
		Create(ns, `{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@yearly", jobTemplate: {spec: {%s}}}}`, template)
		DebuggedPod(ns, "debugged", keyRef)
		Kubectl("wait", "-n", ns, "--for=jsonpath={.status.replicas}=3", "deployment/api")

		result := RemoveKeys(ns, removeOld).Stalled("InUse").Only()
		Expect(Blockers(result)).To(ConsistOf(HavePrefix("Deployment api:"), HavePrefix("StatefulSet db:"), HavePrefix("DaemonSet agent:"),
			HavePrefix("ReplicaSet bare:"), HavePrefix("Job once:"), HavePrefix("CronJob nightly:"), HavePrefix("Pod debugged:")))
		Expect(appKeys()).To(ContainElement("old"))
	})

	It("hold the key until the reference is gone, also from the Pods of an old revision", func() {
		api := workload("Deployment", "api", "replicas: 1", needsEnv)
		r := RemoveKeys(ns, removeOld)
		Expect(r.Stalled("InUse").Message()).To(Equal(fmt.Sprintf(
			`Secret %s/app: key "old" is needed by Deployment %[1]s/api; remove that reference, or set ifInUse: Remove`, ns)))
		Kubectl("wait", "-n", ns, "--for=jsonpath={.status.replicas}=1", "deployment/api")
		api.Patch(`{spec: {template: {spec: {%s}}}}`, Container)
		RemoveKeys(ns, removeOld+", dryRun: true").Stalled("InUse")
		api.Patch(`{spec: {replicas: 0}}`)
		r.Ready("Completed")
	})

	It("do not hold a key that is optional, taken whole, or needed only by what has finished", func() {
		pod("optional", `containers: [{name: main, image: app, env: [{name: T, valueFrom: {secretKeyRef: {name: app, key: old, optional: true}}}]}]`)
		pod("whole", `containers: [{name: main, image: app, envFrom: [{secretRef: {name: app}}]}], volumes: [{name: v, secret: {secretName: app}}]`)
		pod("done", needsEnv)
		Kubectl("patch", "-n", ns, "pod/done", "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
		Expect(RemoveKeys(ns, removeOld).Ready("Completed").Only().Warnings).
			To(ConsistOf(mention("/optional", "optional reference"), mention("/whole", "envFrom"), mention("/whole", "volume v")))
	})

	It("keep an emptied Secret that they cannot start without", func() {
		whole := pod("whole", `containers: [{name: main, image: app, envFrom: [{secretRef: {name: app}}]}]`)
		r := RemoveKeys(ns, `target: {name: app}, keys: ["*"], deleteIfEmpty: true`)
		Expect(r.Stalled("InUse").Only().Removed).To(ConsistOf("keep", "old"))
		whole.Delete()
		Expect(r.Ready("Completed").Only().Outcome).To(Equal(v1alpha1.OutcomeDeleted))
	})

	It("that held a key do not make a restart delete a Secret that someone else emptied", func() {
		needy := pod("needy", needsEnv)
		r := RemoveKeys(ns, `target: {name: app}, keys: ["*"], deleteIfEmpty: true`)
		r.Stalled("InUse")
		stopOperator()
		secret := Existing("v1", "Secret", ns, "app").Patch(`{data: null}`)
		needy.Delete()
		startOperator()
		Expect(r.Ready("NothingToRemove").Only().Outcome).To(Equal(v1alpha1.OutcomeAlreadyAbsent))
		Expect(secret.Untouched()).To(BeTrue())
	})

	It("are only warned of with ifInUse: Remove", func() {
		pod("needy", needsEnv)
		Expect(RemoveKeys(ns, removeOld+", ifInUse: Remove").Ready("Completed").Only().Warnings).To(ConsistOf(mention("/needy needs old")))
	})

	It("give Forbidden when they cannot be listed", func() {
		Account(ns, "narrow", `{apiGroups: [""], resources: [secrets], verbs: [get, patch]}`)
		Expect(RemoveKeys(ns, removeOld+", serviceAccountName: narrow, timeout: 1s").Stalled("Forbidden").Message()).To(mention("list pods", "ifInUse: Remove"))
		Expect(appKeys()).To(ContainElement("old"))
	})

	It("are listed once for all the Secrets of a namespace", func() {
		for i := range 10 {
			Secret(ns, fmt.Sprint("s", i), "old")
		}
		r := RemoveKeys(ns, `target: {all: true}, keys: [old]`)
		r.Counts(11, 0, 0, 0)
		Expect(audit.Requests().By(r).To("pods")).To(HaveLen(1))
	})
})
