package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

func applyAs(manager, manifest string) {
	GinkgoHelper()
	Pipe("---\n"+manifest, "apply", "-n", ns, "--server-side", "--field-manager="+manager, "-f", "-")
}

// stopCollector keeps the garbage collector, which acts as the administrator here, off what has an owner in ns.
func stopCollector() {
	GinkgoHelper()
	name := Unique("collector")
	Create("", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE, DELETE]}]},
		validations: [{expression: "!has(oldObject.metadata.ownerReferences) || request.userInfo.username.startsWith('system:serviceaccount:')"}]}}`, name)
	Create("", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s}, spec: {
		policyName: %[1]s, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}}}`, name, ns)
	probe := ConfigMap(ns, "probe", ownedBy(Existing("v1", "ServiceAccount", ns, "default")))
	Eventually(func() error { return Admin.Delete(Ctx, probe.DeepCopy(), client.DryRunAll) }).Should(MatchError(ContainSubstring(name)))
}

// ownedBy refers to each owner as it was made, or else as it is now.
func ownedBy(owners ...Object) string {
	var refs []string
	for _, o := range owners {
		uid := o.GetUID()
		if uid == "" {
			uid = o.Now().GetUID()
		}
		refs = append(refs, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, uid: %s}", o.GetAPIVersion(), o.GetKind(), o.GetName(), uid))
	}
	return "ownerReferences: [" + strings.Join(refs, ",") + "]"
}

// imagined is an owner that never was.
func imagined(apiVersion, kind, name string) Object {
	o := Existing(apiVersion, kind, ns, name)
	o.SetUID(uuid.NewUUID())
	return o
}

var _ = Describe("A FieldRemoval", func() {
	It("takes what a stale field manager still owns, and leaves the other manager's entry as it was", func() {
		applyAs("old-tool", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {example.com/tier: gold}}, data: {app.conf: one, legacy.conf: two}}`)
		applyAs("pipeline", `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {app.conf: one}}`)
		settings := Existing("v1", "ConfigMap", ns, "settings")
		before := settings.Now().GetManagedFields()

		r := applySample("stale-fields")[0]
		result := r.Ready("Completed").Only()
		Expect(result.Removed).To(ConsistOf("key:legacy.conf", "label:example.com/tier", "manager:old-tool"))
		Expect(result.Warnings).To(haveOneThatMentions("field manager old-tool", "key:legacy.conf"))
		Expect(settings.Now().Object["data"]).To(Equal(map[string]any{"app.conf": "one"}))
		Expect(settings.Now().GetLabels()).To(BeEmpty())
		Expect(settings.Now().GetManagedFields()).To(ConsistOf(And(HaveField("Manager", "pipeline"), BeElementOf(before))))
		Expect(audit.Requests().By(r).To("configmaps").Writes().Lines()).To(HaveLen(1))
		Expect(r.Edit("runID: again").Ready("NothingToRemove").Only().Outcome).To(Equal(v1alpha1.OutcomeAlreadyAbsent))
		Expect(metric(`excise_objects_total{kind="FieldRemoval",outcome="Removed"}`)()).To(BeNumerically(">", 0))
		Expect(Kubectl("get", "removals", "-n", ns)).To(mention("fieldremoval.cleanup.excise.dev/settings"))
	})

	It("clears a Node by pattern, also from kubectl's annotation, and spares Kubernetes' names and the protect label", func() {
		node := Existing("v1", "Node", "", ns)
		Pipe(fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q, "annotations": {"mill.example.com/version": "3"},
			"labels": {"mill.example.com/ready": "yes", "kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64", "cleanup.excise.dev/protect": "no"}},
			"spec": {"taints": [{"key": "mill.example.com/busy", "effect": "NoSchedule"}, {"key": "other.example.com/gpu", "effect": "NoSchedule"},
				{"key": "mill.example.com/busy", "effect": "PreferNoSchedule"}]}}`, ns), "apply", "-f", "-")
		DeferCleanup(func() { node.Delete() })
		agent := Create(ns, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {mill.example.com/ready: "yes"}, %s}}}}`, Container)
		DeferCleanup(func() { agent.Delete() })

		r := RemoveFields(System, `target: {apiVersion: v1, kind: Node, name: %s}, dryRun: true,
			labels: ["*", kubernetes.io/arch], annotations: ["*"], taints: [mill.example.com/*]`, ns)
		gone := []string{"label:mill.example.com/ready", "label:kubernetes.io/arch", "annotation:mill.example.com/version", "taint:mill.example.com/busy"}
		Expect(r.Ready("DryRun").Only().Removed).To(ConsistOf(gone))
		Expect(node.Now().GetLabels()).To(HaveKey("mill.example.com/ready"))

		result := r.Edit("dryRun: false").Ready("Completed").Only()
		Expect(result.Removed).To(ConsistOf(gone))
		Expect(result.Message).To(mention("label:kubernetes.io/os", "label:cleanup.excise.dev/protect"))
		Expect(result.Warnings).To(And(haveOneThatMentions("DaemonSet "+ns+"/agent"), haveOneThatMentions("last applied")))
		now := node.Now()
		Expect(fmt.Sprint(now.Object)).NotTo(ContainSubstring("mill.example.com"))
		Expect(now.GetLabels()).To(And(HaveKey("kubernetes.io/os"), HaveKey(v1alpha1.ProtectLabel), Not(HaveKey("kubernetes.io/arch"))))
		Expect(fmt.Sprint(now.Object["spec"])).To(mention("other.example.com/gpu"))
		Expect(now.GetAnnotations()[corev1.LastAppliedConfigAnnotation]).To(mention("other.example.com/gpu", "kubernetes.io/os"))
	})

	It("cuts an annotation from a Secret without showing or changing a value, and refuses an immutable ConfigMap's key", func() {
		Pipe(strings.Replace(SecretManifest("app", "", "a"), "name: app", "name: app, annotations: {copy: "+Marker+"}", 1), "apply", "-n", ns, "-f", "-")
		Create(ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, binaryData: {a: eA==}}`)
		sealed := Create(ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: sealed, annotations: {copy: x}}, immutable: true, data: {a: x}}`)
		r := RemoveFields(ns, "target: {kinds: [secrets, cm], all: true}, annotations: [copy], configMapKeys: [a]")
		r.Stalled("Immutable")
		s := r.Counts(2, 1, 0, 1)
		Expect(s.Results).To(ContainElements(HaveField("Removed", ConsistOf("annotation:copy")), HaveField("Removed", ConsistOf("key:a"))))
		Expect(sealed.Untouched()).To(BeTrue())
		secret := Existing("v1", "Secret", ns, "app").Now()
		Expect(secret.Object["data"]).To(HaveKey("a"))
		Expect(secret.GetAnnotations()).To(And(HaveLen(1), HaveEach(And(mention(`"stringData":{"a"`), Not(mention("copy"))))))
	})

	It("takes the last field manager off a custom resource, and says what follows from that", func() {
		_, group := CRD("Pond")
		pond := Create(ns, `{apiVersion: %s/v1, kind: Pond, metadata: {name: north}, spec: {depth: 3}}`, group)
		result := RemoveFields(System, "target: {kinds: [ponds.%s], name: north, namespace: %s}, fieldManagers: ['*']", group, ns).Ready("Completed").Only()
		Expect(result.Removed).To(ConsistOf("manager:test-owner"))
		Expect(result.Warnings).To(haveOneThatMentions("before-first-apply"))
		Expect(pond.Now().GetManagedFields()).To(BeEmpty())
		Expect(pond.Now().Object["spec"]).To(Equal(pond.Object["spec"]))
	})

	It("takes off only the references to owners that were seen to be gone", func() {
		stopCollector()
		owner := Create(ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: owner}}`)
		unserved := imagined("absent.example.com/v1", "Ghost", "casper")
		former := imagined("v1", "ServiceAccount", "owner")
		child := ConfigMap(ns, "child", ownedBy(former, owner, imagined("batch/v1", "Job", "gone"), unserved))
		result := RemoveFields(ns, "target: {%s, name: child}, ownerReferences: [{missing: true}]", cm).Ready("Completed").Only()
		Expect(result.Removed).To(ConsistOf("owner:ServiceAccount/owner ("+string(former.GetUID())+")", "owner:Job/gone"))
		Expect(result.Warnings).To(haveOneThatMentions("Ghost casper cannot be looked up"))
		Expect(child.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", owner.GetUID()), HaveField("UID", unserved.GetUID())))

		RemoveFields(ns, "target: {%s, name: child}, ownerReferences: [{kind: Ghost, name: c*}, {kind: Job, name: '*'}]", cm).Ready("Completed")
		Expect(child.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", owner.GetUID())))
	})

	It("warns of the ReplicaSet and the Service that select a Pod by a label", func() {
		set := Create(ns, `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
			template: {metadata: {labels: {app: web, tier: front, note: x}}, spec: {%s}}}}`, Container)
		DeferCleanup(func() { set.Delete() })
		Create(ns, `{apiVersion: v1, kind: Service, metadata: {name: door}, spec: {selector: {tier: front}, ports: [{port: 80}]}}`)
		Eventually(Kubectl).WithArguments("get", "pods", "-n", ns, "-o", "name").ShouldNot(BeEmpty())
		r := RemoveFields(ns, "target: {kinds: [pods], all: true}, labels: [note], dryRun: true")
		Expect(r.Ready("DryRun").Only().Warnings).NotTo(haveOneThatMentions("selects"))
		Expect(r.Edit("labels: ['*']").Ready("DryRun").Only().Warnings).
			To(And(haveOneThatMentions("ReplicaSet web selects it by label app"), haveOneThatMentions("Service door selects it by label tier")))
	})

	It("stands as a rule, and gives way to a writer that keeps putting a label back", func() {
		r := RemoveFields(ns, "mode: Continuous, target: {%s, all: true}, labels: [noise]", cm)
		for range 3 {
			applyAs("pipeline", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {noise: a}}}`)
			Eventually(func() map[string]string { return Existing("v1", "ConfigMap", ns, "x").Now().GetLabels() }).Should(BeEmpty())
		}
		applyAs("pipeline", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {noise: a}}}`)
		Expect(r.Stalled("Contested").Message()).To(mention("label:noise", "pipeline"))
	})
})
