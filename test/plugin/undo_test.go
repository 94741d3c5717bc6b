package plugin

import (
	"fmt"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	. "excise.dev/excise/test/support"
)

// undoable runs a removal with a backup of its own, and returns the run and the file.
func undoable(args ...string) (Ran, string) {
	GinkgoHelper()
	file := filepath.Join(GinkgoT().TempDir(), "backup")
	return Excise(append(args, "-n", ns, "--yes", "--backup", file)...).Exits(0), file
}

func undo(file string, args ...string) Ran {
	GinkgoHelper()
	return Excise(append([]string{"restore", "-f", file, "--yes"}, args...)...)
}

func controlledBy(owner Object) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true}]",
		owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.Now().GetUID())
}

// valueAt returns a field of the object as it is now.
func valueAt(o Object, path ...string) any {
	GinkgoHelper()
	Expect(o.Now()).NotTo(BeNil(), "%s %s does not exist", o.GetKind(), o.GetName())
	value, _, _ := unstructured.NestedFieldNoCopy(o.Now().Object, path...)
	return value
}

// customKind installs a namespaced kind with these versions, and returns its CRD and its group.
func customKind(versions string) (Object, string) {
	GinkgoHelper()
	group := Unique("g") + ".example.com"
	crd := Create("", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: desks.%s},
		spec: {group: %[1]s, scope: Namespaced, names: {kind: Desk, plural: desks}, versions: [%s]}}`, group, versions)
	Kubectl("wait", "--for=condition=Established", "crd/"+crd.GetName())
	return crd, group
}

var _ = Describe("Undo", func() {
	const withStatus = `{name: v1, served: true, storage: true, subresources: {status: {}},
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`

	It("gives a custom resource its status back, unless that is left out or its controller has written one", func() {
		_, group := customKind(withStatus)
		desk := Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: design}, spec: {size: large}}`, group)
		rent := func(machine string) {
			Kubectl("patch", "desks."+group, "design", "-n", ns, "--subresource=status", "--field-manager=office", "--type=merge",
				"-p", `{"status":{"machine":"`+machine+`"}}`)
		}
		rent("m-1")
		_, file := undoable("delete", "desks."+group+"/design")
		undo(file).Exits(0)
		Expect(valueAt(desk, "status", "machine")).To(Equal("m-1"))
		Expect(desk.Now().GetManagedFields()).To(ContainElement(HaveField("Manager", "office")))
		Expect(undo(file).Exits(0).Stdout).To(mention("1 AlreadyPresent"))

		desk.Delete()
		undo(file, "--skip-status").Exits(0)
		Expect(valueAt(desk, "status")).To(BeNil())
		Expect(undo(file).Exits(0).Stdout).To(mention("put back status"))
		Expect(valueAt(desk, "status", "machine")).To(Equal("m-1"))

		desk.Delete()
		undo(file, "--skip-status").Exits(0)
		rent("m-2")
		undo(file).Exits(0)
		Expect(valueAt(desk, "status", "machine")).To(Equal("m-2"))

		By("saying so when the user may not write it")
		desk.Delete()
		token := tenant("view")
		Grant(ns, "{kind: Group, name: 'system:serviceaccounts:"+ns+"'}", `{apiGroups: [`+group+`], resources: [desks], verbs: ["*"]}`)
		Eventually(func() int { return Excise("restore", "-f", file, "--dry-run", token).Code }).Should(BeZero())
		Expect(undo(file, token).Exits(1).Stdout).To(mention("Incomplete", "its status is not back", "--skip-status"))
	})

	It("reads a custom resource in the version that is stored", func() {
		const version = `{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object,
			properties: {spec: {type: object, properties: {size: {type: integer}, %s}}}}}}`
		_, group := customKind(fmt.Sprintf(version, "v1beta1", true, "legacy: {type: string}") + "," + fmt.Sprintf(version, "v1", false,
			""))
		desk := Create(ns, `{apiVersion: %s/v1beta1, kind: Desk, metadata: {name: a}, spec: {size: 1, legacy: keep}}`, group)
		for _, target := range []string{"desks." + group + "/a", "namespace/" + ns} {
			_, file := undoable("delete", target)
			undo(file).Exits(0)
			Expect(valueAt(desk, "spec", "legacy")).To(Equal("keep"))
		}
	})

	It("brings back what no controller makes again, under rules that came after it, also for --only namespace", func() {
		Kubectl("create", "deployment", "web", "--image=web:1", "--replicas=0", "-n", ns)
		Kubectl("rollout", "status", "deployment/web", "-n", ns)
		Kubectl("set", "image", "deployment/web", "web=web:2", "-n", ns)
		Kubectl("rollout", "status", "deployment/web", "-n", ns)
		Kubectl("create", "cronjob", "yearly", "--image=job", "--schedule=0 0 1 7 *", "-n", ns)
		Kubectl("create", "job", "by-hand", "--from=cronjob/yearly", "-n", ns)
		service := Create(ns, `{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}`)
		slice := Create(ns, `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
			endpoints: [{addresses: [192.0.2.7]}],
			metadata: {name: db-1, labels: {kubernetes.io/service-name: db, endpointslice.kubernetes.io/managed-by: staff},
			%s}}`, controlledBy(service))
		const term = "labelSelector: {matchLabels: {app: a}}, matchLabelKeys: [rev]"
		pod := Create(ns, `{apiVersion: v1, kind: Pod, metadata: {name: old, labels: {app: a, rev: "1"}}, spec: {%s,
			affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, %s}]}},
			topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, %[2]s}]}}`, Container, term)
		big := Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: big},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}}`)
		limit := Create(ns, `{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: PersistentVolumeClaim,
			max: {storage: 10Gi}}]}}`)
		Namespace(ns).Patch(`{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}`)

		ran, file := undoable("delete", "namespace/"+ns)
		Expect(ran.Stdout).NotTo(mention("a restore cannot"))
		undo(file, "--only", "namespace/"+ns).Exits(0)
		Expect(Essence(pod.Now())).To(Equal(Essence(pod.Unstructured)))
		Expect(big.Exists() && limit.Exists()).To(BeTrue())
		Expect(Namespace(ns).Now().GetLabels()).To(HaveKeyWithValue("pod-security.kubernetes.io/enforce", "restricted"))
		Expect(slice.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", service.Now().GetUID())))
		Expect(Existing("batch/v1", "Job", ns, "by-hand").Now().GetOwnerReferences()).
			To(ConsistOf(HaveField("UID", Existing("batch/v1", "CronJob", ns, "yearly").Now().GetUID())))
		Expect(undo(file).Exits(0).Stdout).NotTo(mention("Restored"))
		Kubectl("rollout", "status", "deployment/web", "-n", ns)
		Kubectl("rollout", "undo", "deployment/web", "-n", ns)
		Expect(Kubectl("get", "deployment/web", "-n", ns, "-o", "jsonpath={..image}")).To(Equal("web:1"))
	})

	It("works in reverse order, for fields and for owners, though each restore gives a new uid", func() {
		owner := ConfigMap(ns, "owner")
		db := Secret(ns, "db", "kept", "old").Patch(`{metadata: {%s}}`, controlledBy(owner))
		_, key := undoable("keys", "db", "old")
		db.Patch(`{stringData: {later: x}}`)
		_, secret := undoable("delete", "secret/db")
		_, first := undoable("delete", "cm/owner")
		undo(first).Exits(0)
		_, second := undoable("delete", "cm/owner")
		Expect(undo(key).Exits(1).Stdout).To(mention("restore that first"))
		for _, file := range []string{second, secret, key} {
			Expect(undo(file).Exits(0).Stdout).To(mention("1 object: 1 Restored"))
		}
		Expect(db.Now().Object["data"]).To(And(HaveKey("kept"), HaveKey("old"), HaveKey("later")))
		Expect(db.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", owner.Now().GetUID())))

		By("giving keys to a namesake only when told to, and never advising to delete it")
		db.Delete()
		stranger := Secret(ns, "db", "other")
		Expect(undo(key).Exits(1).Stdout).To(And(mention("InTheWay", "--match-by-name"), Not(mention("delete"))))
		Expect(stranger.Untouched()).To(BeTrue())
		undo(key, "--match-by-name").Exits(0)
		Expect(stranger.Now().Object["data"]).To(And(HaveKey("other"), HaveKey("old")))
	})

	It("says beforehand, by name, what a restore could not bring back, and needs no file for that", func() {
		const version = `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
			properties: {legs: {type: integer, maximum: %d}}}}}`
		crd, group := customKind(fmt.Sprintf(version, 100))
		Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: big}, legs: 50}`, group)
		Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: small}, legs: 4}`, group)
		preview := func(target string) string {
			GinkgoHelper()
			return ExciseWithInput(Manifest("ResourceRemoval", ns, "r", "backup: {}, target: "+target), "run", "-f", "-",
				"--dry-run").Exits(0).Stdout
		}
		theCRD := "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: " + crd.GetName() + "}"
		Expect(preview(theCRD)).NotTo(mention("restore"))
		crd.Patch(`{spec: {versions: [`+version+`]}}`, 10)
		onlyBig := And(mention("a restore cannot bring back Desk "+ns+"/big"), Not(mention("back Desk "+ns+"/small")))
		Eventually(preview).WithArguments(theCRD).Should(onlyBig)
		ran, file := undoable("delete", "crd/"+crd.GetName())
		Expect(ran.Stdout).To(onlyBig)
		Expect(undo(file).Exits(1).Stdout).To(mention("2 Restored, 1 Failed"))

		By("counting a rule that stays, and no quota")
		Pod(ns, "old")
		Kubectl("create", "deployment", "web", "--image=web", "-n", ns)
		Kubectl("wait", "--for=jsonpath={.status.replicas}=1", "deployment/web", "-n", ns)
		Create(ns, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: full}, spec: {hard: {pods: "2"}}}`)
		Kubectl("wait", "--for=jsonpath={.status.used.pods}=2", "quota/full", "-n", ns)
		const thePod = "{apiVersion: v1, kind: Pod, name: old}"
		Expect(preview(thePod)).NotTo(mention("restore"))
		Namespace(ns).Patch(`{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
		Eventually(preview).WithArguments(thePod).Should(mention("a restore cannot bring back Pod " + ns + "/old"))
		Expect(preview("{apiVersion: v1, kind: Namespace, name: " + ns + "}")).
			To(And(mention("cannot bring back the Pods of ReplicaSet "+ns+"/web-"), Not(mention("back Pod "))))
	})

	It("has every dependent that the garbage collector takes ahead of the run", func() {
		const count = 40
		owner := ConfigMap(ns, "a-owner", "labels: {app: x}")
		for i := range count {
			ConfigMap(ns, fmt.Sprint("child-", i), "labels: {app: x}",
				"ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: a-owner, uid: "+string(owner.GetUID())+"}]")
		}
		slowly := Webhook("Validating", ns, "configmaps",
			func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
				if request.Name != owner.GetName() {
					time.Sleep(time.Second)
				}
				return nil
			})
		_, file := undoable("delete", "configmaps", "-l", "app=x", tenant("edit"))
		slowly.Delete()
		Expect(undo(file, "--only", "configmap/a-owner").Exits(0).Stdout).To(HaveSuffix("%d objects: %[1]d Restored\n", count+1))
		Expect(Existing("v1", "ConfigMap", ns, "child-39").Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", owner.Now().GetUID())))
	})

	It("has the dependents that were no targets, and gives those that were orphaned their owner again", func() {
		crd, group := customKind(withStatus)
		desk := Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: a}}`, group)
		tls := Secret(ns, "tls", "key").Patch(`{metadata: {%s}}`, controlledBy(desk))
		_, file := undoable("delete", "crd/"+crd.GetName())
		_ = Admin.Delete(Ctx, tls.DeepCopy()) // The garbage collector takes half a minute to learn of a new kind.
		undo(file).Exits(0)
		Expect(tls.Now().Object["data"]).To(Equal(tls.Object["data"]))
		Expect(tls.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", desk.Now().GetUID())))

		owner := ConfigMap(ns, "owner")
		child := ConfigMap(ns, "child", controlledBy(owner))
		_, file = undoable("delete", "cm/owner", "--cascade=orphan")
		Expect(child.Now().GetOwnerReferences()).To(BeEmpty())
		Expect(undo(file).Exits(0).Stdout).To(mention("put back owner:ConfigMap/owner"))
		Expect(child.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", owner.Now().GetUID())))
	})

	It("calls an object Incomplete when a newer schema drops a field of it", func() {
		const version = `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
			properties: {%s: {type: string}}}}}`
		crd, group := customKind(fmt.Sprintf(version, "legacy"))
		Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: a}, legacy: keep}`, group)
		_, file := undoable("delete", "desks."+group+"/a")
		crd.Patch(`{spec: {versions: [`+version+`]}}`, "other")
		Eventually(func() error {
			_, err := Cluster.Run(`{"apiVersion":"`+group+`/v1","kind":"Desk","metadata":{"name":"b"},"other":"x"}`,
				"kubectl", "create", "-n", ns, "--dry-run=server", "-f", "-")
			return err
		}).Should(Succeed())
		Expect(undo(file).Exits(1).Stdout).To(mention("Incomplete", "dropped or changed legacy"))
		undo(file).Exits(1)
	})
})
