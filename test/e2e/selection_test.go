package e2e

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("Selection", func() {
	const label = "labels: {bulk: 'yes'}"

	It("follows a selector across the namespaces that a namespaceSelector picks", func() {
		team := "team: " + ns
		a, b := NewNamespace(team), NewNamespace(team)
		picked := []Object{ConfigMap(a, "x", label), ConfigMap(b, "x", label)}
		spared := []Object{ConfigMap(a, "z"), ConfigMap(ns, "x", label)}
		r := RemoveResources(System, `target: {%s, selector: {matchExpressions: [{key: bulk, operator: Exists}]}, namespaceSelector: {matchLabels: {%s}}}`, cm, team)
		r.Counts(2, 0, 0, 0)
		Expect(picked).To(HaveEach(HaveField("Exists()", false)))

		Expect(r.Edit(`target: {namespaceSelector: {matchLabels: {team: nobody}}}`).Ready("NothingToRemove").Message()).To(mention("no namespace matches"))
		Expect(spared).To(HaveEach(HaveField("Untouched()", true)))
	})

	It("says which labels there are when a selector matches nothing", func() {
		ConfigMap(ns, "x", "labels: {app: shop}")
		Expect(RemoveResources(ns, `target: {%s, selector: {matchLabels: {app: shpo}}}`, cm).Ready("NothingToRemove").Message()).To(mention("app=shpo", "app=shop"))
	})

	It("reaches system namespaces only when target.namespace names them", func() {
		mine := fmt.Sprintf("labels: {test: %s}", ns)
		selector := fmt.Sprintf("%s, selector: {matchLabels: {test: %s}}", cm, ns)
		var system []Object
		for _, namespace := range []string{System, "kube-system", "kube-public", "kube-node-lease"} {
			system = append(system, ConfigMap(namespace, ns, mine))
		}
		ConfigMap("default", ns, mine)
		ConfigMap(ns, ns, mine)
		RemoveResources(System, `target: {%s, allNamespaces: true}`, selector).Counts(2, 0, 0, 0)
		RemoveResources(System, `target: {%s, name: %s, allNamespaces: true}`, cm, ns).Ready("NothingToRemove")
		RemoveResources(System, `target: {%s, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}`, selector).Ready("NothingToRemove")
		RemoveResources(System, `target: {%s}`, selector).Stalled("Protected")
		Expect(system).To(HaveEach(HaveField("Untouched()", true)))
		RemoveResources(System, `target: {%s, namespace: kube-system}`, selector).Counts(1, 0, 0, 0)
	})

	It("narrows by createdBefore and olderThan", func() {
		old := ConfigMap(ns, "old", label)
		fence := old.GetCreationTimestamp().Add(time.Second)
		time.Sleep(time.Until(fence))
		young := ConfigMap(ns, "young", label)
		RemoveResources(ns, `target: {%s, all: true, olderThan: 1d}`, cm).Ready("NothingToRemove")
		Expect(RemoveResources(ns, `target: {%s, name: old, olderThan: 1d}`, cm).Ready("NothingToRemove").Message()).To(mention("younger than"))
		Expect(RemoveResources(ns, `target: {%s, selector: {matchLabels: {bulk: 'yes'}}, createdBefore: %q}`, cm, fence.Format(time.RFC3339)).
			Ready("Completed").Outcomes()).To(Equal(map[string]string{"old": "Deleted"}))
		Expect(young.Untouched()).To(BeTrue())
	})

	It("never reports a refused list as nothing to remove", func() {
		Account(ns, "blind")
		Expect(RemoveResources(ns, `%s, serviceAccountName: blind, timeout: 1s`, bulk).Stalled("Forbidden").Message()).To(mention("may not list configmaps in namespace " + ns))
	})

	It("refuses a namespace for a cluster-scoped kind", func() {
		Expect(RemoveResources(System, `target: {apiVersion: v1, kind: Node, name: x, namespace: %s}`, ns).Stalled("InvalidSpec").Message()).To(mention("cluster-scoped"))
	})
})

var _ = Describe("target.where", func() {
	where := func(expression string) Removal {
		return RemoveResources(ns, `target: {%s, all: true, where: %q}`, cm, expression)
	}

	It("picks the objects for which it holds, and reports those on which it fails", func() {
		ConfigMap(ns, "stale").Patch(`{data: {state: stale}}`)
		fresh := ConfigMap(ns, "fresh").Patch(`{data: {state: fresh}}`)
		status := where(`object.kind == "ConfigMap" && object.data.state == "stale"`).Ready("Completed")
		Expect(status.Outcomes()).To(Equal(map[string]string{"stale": "Deleted"}))
		Expect(status.Message()).To(mention("where failed on 1 object", "kube-root-ca.crt", "no such key"))
		Expect(fresh.Untouched()).To(BeTrue())
	})

	It("is InvalidSpec, with the position, when it does not compile", func() {
		Expect(where(`object.data.state = "x"`).Stalled("InvalidSpec").Message()).To(mention("target.where", "1:19"))
	})

	It("selects nothing when it is too costly", func() {
		const ten = "[0,1,2,3,4,5,6,7,8,9]"
		Expect(where(strings.Repeat(ten+".all(x, ", 7) + "object.kind != ''" + strings.Repeat(")", 7)).Ready("NothingToRemove").Message()).To(mention("cost limit"))
	})

	It("spares an object for which it stops holding before the write lands", func() {
		o := ConfigMap(ns, "x", hold).Patch(`{data: {state: stale}}`)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, `target: {%s, name: x, where: 'object.data.state == "stale"'}, %s`, cm, hold)
		gate.Await(1)
		o.Patch(`{data: {state: fresh}}`)
		gate.Open()
		Expect(r.Ready("NothingToRemove").Only().Outcome).To(Equal(v1alpha1.OutcomeSkipped))
		Expect(o.Untouched()).To(BeTrue())
	})

	It("sees a Secret's annotations and keys as they are, and refuses to look at a value", func() {
		onSecrets := func(expression string) Removal {
			return RemoveResources(ns, `target: {apiVersion: v1, kind: Secret, all: true, where: %q}`, expression)
		}
		Pipe(SecretManifest("database", "", "a"), "apply", "-n", ns, "-f", "-")
		kept := Existing("v1", "Secret", ns, "database").Patch(`{metadata: {annotations: {helm.sh/resource-policy: keep}}}`)
		Secret(ns, "session", "a")
		Secret(ns, "bare")
		Expect(onSecrets(`!has(object.data)`).Ready("Completed").Outcomes()).To(Equal(map[string]string{"bare": "Deleted"}))
		Expect(onSecrets(`object.metadata.?annotations["helm.sh/resource-policy"].orValue("") != "keep"`).Ready("Completed").Outcomes()).
			To(Equal(map[string]string{"session": "Deleted"}))
		Expect(onSecrets(`object.?data.?a.orValue("") == ""`).Stalled("InvalidSpec").Message()).To(mention("cannot see a Secret's values"))
		Expect(onSecrets(`object.metadata.annotations.all(name, {"a": true}[object.metadata.annotations[name]])`).Ready("NothingToRemove").Message()).
			To(mention("where failed on 1 object", "withheld"))
		Expect(kept.Untouched()).To(BeTrue())
		RemoveKeys(ns, `target: {all: true, where: 'object.type == "Opaque" && "a" in object.data'}, keys: [a]`).Ready("Completed")
	})
})

var _ = Describe("The guards", func() {
	const protect = `labels: {cleanup.excise.dev/protect: "true"}`

	It("block a named object that is protected until its label goes, and skip it under a selector", func() {
		o := ConfigMap(ns, "x", protect)
		Expect(RemoveResources(ns, `target: {%s, selector: {matchLabels: {cleanup.excise.dev/protect: "true"}}}`, cm).Ready("NothingToRemove").Outcomes()).
			To(Equal(map[string]string{"x": "Protected"}))
		r := RemoveResources(ns, `target: {%s, name: x}`, cm)
		Expect(r.Stalled("Protected").Only().Outcome).To(Equal(v1alpha1.OutcomeBlocked))
		Expect(o.Untouched()).To(BeTrue())
		o.Patch(`{metadata: {labels: null}}`)
		r.Ready("Completed")
	})

	It("cover everything in a protected namespace, for every kind", func() {
		Namespace(ns).Patch(`{metadata: {%s}}`, protect)
		ConfigMap(ns, "x", hold)
		Secret(ns, "s", "a")
		RemoveFinalizers(ns, `target: {%s, name: x}, %s`, cm, hold).Stalled("Protected")
		RemoveKeys(ns, `target: {name: s}, keys: [a]`).Stalled("Protected")
		RemoveResources(System, `target: {apiVersion: v1, kind: ns, name: %s}`, ns).Stalled("Protected")
		Expect(audit.Requests().Writes().Where(func(e auditv1.Event) bool { return e.ImpersonatedUser != nil })).To(BeEmpty())
	})

	It("hold when the label arrives while the write is on its way", func() {
		o := ConfigMap(ns, "x", hold)
		gate := NewGate(ns, "configmaps")
		removals := []Removal{RemoveFinalizers(ns, `target: {%s, name: x}, %s`, cm, hold), RemoveResources(ns, `target: {%s, name: x}`, cm)}
		gate.Await(2)
		o.Patch(`{metadata: {%s}}`, protect)
		gate.Open()
		for _, r := range removals {
			r.Stalled("Protected")
		}
		Expect(o.Untouched()).To(BeTrue())
	})

	It("keep the system namespaces and Excise's own installation", func() {
		Kubectl("label", "clusterrole", "excise:view", "cleanup.excise.dev/protect-")
		DeferCleanup(Kubectl, "label", "clusterrole", "excise:view", "cleanup.excise.dev/protect=true", "--field-manager=helm")
		Kubectl("label", "validatingadmissionpolicy", "excise-warnings", "cleanup.excise.dev/protect-")
		DeferCleanup(Kubectl, "label", "validatingadmissionpolicy", "excise-warnings", "cleanup.excise.dev/protect=true", "--field-manager=helm")
		targets := []string{
			"admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, name: excise-warnings",
			"apiextensions.k8s.io/v1, kind: crd, name: resourceremovals.cleanup.excise.dev",
			"admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, name: excise",
			"admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, name: excise",
			"rbac.authorization.k8s.io/v1, kind: ClusterRole, name: 'excise:view'",
			"rbac.authorization.k8s.io/v1, kind: RoleBinding, name: 'excise:operator'",
			"v1, kind: ServiceAccount, name: excise-admin",
		}
		for _, namespace := range []string{"default", "kube-system", "kube-public", "kube-node-lease", System} {
			targets = append(targets, "v1, kind: Namespace, name: "+namespace)
		}
		for _, target := range targets {
			RemoveResources(System, `target: {apiVersion: %s}`, target).Stalled("Protected")
		}
		RemoveFinalizers(System, `target: {apiVersion: v1, kind: ns, name: kube-node-lease}, finalizers: ["*"], delete: {}, terminatingFor: 0s`).Stalled("Protected")
	})
})

var _ = Describe("A pattern of kinds", func() {
	It("reaches a kind whose CRD is terminating", func() {
		crd, group := CRD("Wheel")
		custom(group, "Wheel", "w")
		crd.Delete()
		Kubectl("wait", "--for=condition=Terminating", "crd/"+crd.GetName())
		Eventually(Kubectl).WithArguments("get", "--raw", "/apis/"+group+"/v1").ShouldNot(mention("patch"))
		RemoveFinalizers(System, `target: {kinds: ["*.%s"], all: true, namespace: %s}, %s`, group, ns, hold).Ready("Completed")
		Eventually(crd.Exists).Should(BeFalse())
	})
})
