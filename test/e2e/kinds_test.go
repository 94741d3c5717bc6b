package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = Describe("A target of several kinds", func() {
	// mark is a label, and marked a selector for it, that no other test has.
	var mark, marked string
	BeforeEach(func() { mark, marked = "labels: {mark: "+ns+"}", "selector: {matchLabels: {mark: "+ns+"}}" })
	object := func(namespace, apiVersion, kind, name, more string) Object {
		GinkgoHelper()
		return Create(namespace, `{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}`, apiVersion, kind, name, mark, more)
	}

	It("counts over all kinds, and keeps every guard", func() {
		_, group := CRD("Pond", "v2")
		doomed := []Object{
			object(ns, "v1", "ConfigMap", "a", ""), object(NewNamespace(), "v1", "Secret", "a", ""), object(ns, group+"/v1", "Pond", "a", ""),
			object("kube-system", "v1", "ServiceAccount", ns, ""), object("", "rbac.authorization.k8s.io/v1", "ClusterRole", ns, ""),
		}
		node := object("", "v1", "Node", ns, "")
		spared := []Object{
			object(ns, "v1", "ServiceAccount", "protected", "").Patch(`{metadata: {labels: {cleanup.excise.dev/protect: "true"}}}`),
			object(NewNamespace(`cleanup.excise.dev/protect: "true"`), "v1", "ConfigMap", "sheltered", ""),
			object(ns, "v1", "LimitRange", "excepted", ""), object(System, "v1", "ConfigMap", ns, ""),
			object(ns, "v1", "Event", "event", "involvedObject: {namespace: "+ns+"}"),
			object("", "v1", "Namespace", Unique("t"), ""), node,
			object(ns, "cleanup.excise.dev/v1alpha1", "ResourceRemoval", "own", "spec: {target: {kinds: [pods], name: x}}"),
		}
		wide := "target: {kinds: ['*'], exceptKinds: [limitranges], allNamespaces: true, " + marked
		r := RemoveResources(System, "%s}, dryRun: true", wide)
		Expect(r.Ready("DryRun").Summary.Changed).To(BeEquivalentTo(3))
		Expect(r.Status().Warnings).To(haveOneThatMentions("system namespace", "includeSystemNamespaces"))

		r = RemoveResources(System, "%s, includeSystemNamespaces: true, includeClusterScoped: true}, maxTargets: 4", wide)
		r.Stalled("TooManyTargets")
		Expect(doomed).To(HaveEach(HaveField("Untouched()", true)))
		r.Edit("maxTargets: 5").Ready("Completed")
		r.Counts(5, 2, 0, 0)
		Expect(doomed).To(HaveEach(HaveField("Exists()", false)))
		Expect(spared).To(HaveEach(HaveField("Exists()", true)))
	})

	It("handles an object once though two groups serve it", func() {
		object(ns, "v1", "Event", "event", "involvedObject: {namespace: "+ns+"}")
		r := RemoveResources(System, "target: {kinds: [events, events.events.k8s.io], namespace: %s, %s}, maxTargets: 1", ns, marked)
		r.Ready("Completed")
		r.Counts(1, 0, 0, 0)
	})

	It("warns of a kind that only a pattern matches and that cannot be listed, and stalls on one that is named", func() {
		x := object(ns, "v1", "ConfigMap", "x", "")
		RemoveResources(ns, "target: {kinds: [configmaps, roles], %s}, timeout: 1s", marked).Stalled("Forbidden")
		RemoveResources(ns, "target: {kinds: [configmaps, absent], %s}, timeout: 1s", marked).Stalled("UnknownKind")
		RemoveResources(ns, "target: {kinds: ['*'], includeClusterScoped: true, %s}", marked).Stalled("NotAllowed")
		Expect(x.Untouched()).To(BeTrue())
		s := RemoveResources(ns, "target: {kinds: [configmaps, '*.rbac.authorization.k8s.io'], %s}", marked).Ready("Completed")
		Expect(s.Warnings).To(haveOneThatMentions("roles.rbac.authorization.k8s.io", "Forbidden"))
		Expect(s.Outcomes()).To(Equal(map[string]string{"x": "Deleted"}))
	})

	It("takes exact names with no right to list, and reports each", func() {
		ConfigMap(ns, "a")
		bystander := ConfigMap(ns, "b")
		Account(ns, "least", `{apiGroups: [""], resources: [configmaps], resourceNames: [a, absent], verbs: [get, delete]}`)
		Expect(RemoveResources(ns, "target: {%s, names: [a, absent]}, serviceAccountName: least", cm).Ready("Completed").Outcomes()).
			To(Equal(map[string]string{"a": "Deleted", "absent": "NotFound"}))
		Secret(ns, "a", "x")
		Expect(RemoveResources(ns, "target: {kinds: [cm, secrets], names: [a, absent]}").Ready("Completed").Only().Target.Kind).To(Equal("Secret"))
		Expect(bystander.Untouched()).To(BeTrue())
	})

	It("goes on with its plan, in every kind, after a crash", func() {
		first, second := object(ns, "v1", "ConfigMap", "a", ""), object(ns, "v1", "Secret", "a", "")
		gate := NewGate(ns, "configmaps, secrets")
		r := RemoveResources(ns, "target: {kinds: ['*'], %s}", marked)
		gate.Await(2)
		crashOperator()
		late := object(ns, "v1", "ServiceAccount", "late", "")
		gate.Open()
		startOperator()
		r.Ready("Completed")
		r.Counts(2, 0, 0, 0)
		Expect([]Object{first, second}).To(HaveEach(HaveField("Exists()", false)))
		Expect(late.Untouched()).To(BeTrue())
	})

	It("picks up, as a standing rule, a kind that is installed later, and lets go of one that is uninstalled", func() {
		group := Unique("g") + ".example.com"
		old := CRDIn(group, "Pond")
		object(ns, group+"/v1", "Pond", "a", "")
		r := RemoveResources(System, "mode: Continuous, target: {kinds: ['*.%s'], all: true, namespace: %s}", group, ns)
		r.Counts(1, 0, 0, 0)
		old.Delete()
		CRDIn("deep."+group, "Lake")
		object(ns, "deep."+group+"/v1", "Lake", "a", "")
		r.Until(func(s Status) bool { return s.Summary.Changed == 2 && s.Is("Ready") && len(s.Warnings) == 0 })
	})
})
