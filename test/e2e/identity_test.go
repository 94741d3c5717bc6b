package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"

	. "excise.dev/excise/test/support"
)

var _ = Describe("Identity", func() {
	const (
		write      = `{apiGroups: [cleanup.excise.dev], resources: [resourceremovals], verbs: [get, create, patch]}`
		useEditors = `{apiGroups: [cleanup.excise.dev], resources: [editors], verbs: [use]}`
		deleteX    = "target: {" + cm + ", name: x}"
	)
	impersonate := func(name string) string {
		return fmt.Sprintf(`{apiGroups: [""], resources: [serviceaccounts], resourceNames: [%s], verbs: [impersonate]}`, name)
	}
	user := func(namespace string, rules ...string) string {
		name := Unique("user")
		Grant(namespace, "{kind: User, name: "+name+"}", rules...)
		return name
	}
	as := func(user, stdin string, args ...string) error {
		_, err := Cluster.Run(stdin, "kubectl", append(args, "--as="+user)...)
		return err
	}
	create := func(user, namespace, spec string) error {
		return as(user, Manifest("ResourceRemoval", namespace, ns, spec), "create", "--validate=false", "-f", "-")
	}
	created := func(namespace string) Removal {
		return Track(Existing("cleanup.excise.dev/v1alpha1", "ResourceRemoval", namespace, ns))
	}
	ranAs := func(r Removal) []string {
		users := sets.New[string]()
		for _, request := range audit.Requests().By(r) {
			users.Insert(strings.TrimPrefix(request.ImpersonatedUser.Username, "system:serviceaccount:"))
		}
		return sets.List(users)
	}

	It("runs as the named account, for an author who may impersonate it, and reaches what its RBAC allows", func() {
		ConfigMap(ns, "x")
		other := ConfigMap(ns, "other")
		Account(ns, "cleaner", `{apiGroups: [""], resources: [configmaps], resourceNames: [x], verbs: [get, delete]}`)
		const spec = deleteX + ", serviceAccountName: cleaner"
		Expect(create(user(ns, write, useEditors, impersonate("another")), ns, spec)).To(MatchError(mention("impersonate", ns+"/cleaner")))
		Expect(create(user(ns, write, impersonate("cleaner")), ns, spec)).To(Succeed())
		r := created(ns)
		r.Ready("Completed")
		Expect(ranAs(r)).To(ConsistOf(ns + ":cleaner"))
		r.Edit(`target: {name: other}, timeout: 1s`).Stalled("Forbidden")
		Expect(other.Untouched()).To(BeTrue())
	})

	It("runs as the admin in the operator's namespace, for an author who may impersonate that", func() {
		ConfigMap(ns, "x")
		spec := fmt.Sprintf("target: {%s, name: x, namespace: %s}", cm, ns)
		Expect(create(user(System, write, useEditors), System, spec)).To(MatchError(mention("impersonate", "excise-admin")))
		Expect(create(user(System, write, impersonate("excise-admin")), System, spec)).To(Succeed())
		r := created(System)
		r.Ready("Completed")
		Expect(ranAs(r)).To(ConsistOf(System + ":excise-admin"))
	})

	It("runs as the editor elsewhere, for an author with the edit role, and only in that namespace", func() {
		ConfigMap(ns, "x")
		Expect(create(user(ns, write), ns, deleteX)).To(MatchError(mention("use", "editors.cleanup.excise.dev")))
		Kubectl("create", "rolebinding", "edit", "-n", ns, "--clusterrole=edit", "--user=dev")
		Expect(create("dev", ns, deleteX)).To(Succeed())
		r := created(ns)
		r.Ready("Completed")
		Expect(ranAs(r)).To(ConsistOf(System + ":excise-editor"))

		foreign := ConfigMap(NewNamespace("team: "+ns), "x")
		for _, target := range []string{
			cm + ", name: x, namespace: " + foreign.GetNamespace(), cm + ", name: x, allNamespaces: true",
			cm + ", name: x, namespaceSelector: {matchLabels: {team: " + ns + "}}", "apiVersion: v1, kind: Namespace, name: " + ns,
		} {
			RemoveResources(ns, "target: {%s}", target).Stalled("NotAllowed")
		}
		Expect(foreign.Untouched()).To(BeTrue())
		RemoveResources(ns, `target: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, name: edit}, timeout: 1s`).Stalled("Forbidden")
	})

	It("lets anyone who may update a removal suspend or label it, and nothing more", func() {
		r := RemoveResources(ns, deleteX+", serviceAccountName: cleaner, dryRun: true")
		bystander := user(ns, write, useEditors)
		patch := func(body string) error {
			return as(bystander, "", "patch", "rr", r.GetName(), "-n", ns, "--type=merge", "-p", body)
		}
		for _, body := range []string{
			`{"spec":{"target":{"name":"y"}}}`, `{"spec":{"timeout":"1h"}}`, `{"spec":{"suspend":true,"runID":"2"}}`, `{"spec":{"suspend":true,"dryRun":null}}`,
		} {
			Expect(patch(body)).To(MatchError(mention("impersonate")), body)
		}
		Expect(patch(`{"metadata":{"labels":{"a":"b"}}}`)).To(Succeed())
		Expect(patch(`{"spec":{"suspend":true}}`)).To(Succeed())
		Expect(patch(`{"spec":{"suspend":false}}`)).To(MatchError(mention("impersonate")))
		Expect(patch(`{"spec":{"suspend":null}}`)).To(MatchError(mention("impersonate")))
	})

	It("gives the built-in roles their share, no role the status, and the operator no target", func() {
		can := func(user string, question ...string) bool {
			return as(user, "", append([]string{"auth", "can-i", "-n", ns}, question...)...) == nil
		}
		for _, role := range []string{"view", "edit", "admin"} {
			Kubectl("create", "rolebinding", role, "-n", ns, "--clusterrole="+role, "--user="+role)
			Expect(can(role, "list", "finalizerremovals")).To(BeTrue(), role)
			Expect(can(role, "create", "secretkeyremovals")).To(Equal(role != "view"), role)
			Expect(can(role, "patch", "resourceremovals", "--subresource=status")).To(BeFalse(), role)
		}
		for _, question := range []string{"get secrets", "list secrets", "patch configmaps", "delete namespaces", "patch serviceaccounts", "impersonate users", "impersonate groups", "create resourceremovals"} {
			Expect(can("system:serviceaccount:"+System+":excise", strings.Fields(question)...)).To(BeFalse(), question)
		}
	})

	It("does not act as an account that was deleted while its binding remains", func() {
		Account(ns, "gone", `{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
		r := RemoveResources(ns, deleteX+", mode: Continuous, serviceAccountName: gone, timeout: 1s")
		r.Ready("Watching")
		Existing("v1", "ServiceAccount", ns, "gone").Delete()
		r.Stalled("ServiceAccountNotFound")
		Consistently(ConfigMap(ns, "x").Untouched).Should(BeTrue())
	})

	It("does no work while the policy's binding is missing", func() {
		rule := RemoveResources(ns, deleteX+", mode: Continuous")
		rule.Ready("Watching")
		Kubectl("delete", "validatingadmissionpolicybinding", "excise")
		restore := func() {
			Expect(Cluster.Install(chartValues...)).To(Succeed())
			AwaitPolicy()
		}
		DeferCleanup(restore)
		Expect(rule.Stalled("NotAllowed").Message()).To(mention("ValidatingAdmissionPolicyBinding excise is missing"))
		x, y := ConfigMap(ns, "x"), ConfigMap(ns, "z")
		once := RemoveResources(ns, "target: {%s, name: z}", cm)
		once.Stalled("NotAllowed")
		Expect(x.Untouched() && y.Untouched()).To(BeTrue())
		restore()
		rule.Counts(1, 0, 0, 0)

		By("keeping one that was written meanwhile from running, also after a restart and a harmless edit")
		unchecked := func(s Status) bool {
			return s.Is("Stalled") && strings.Contains(s.Message(), "nobody has checked its author")
		}
		once.Until(unchecked)
		stopOperator()
		once.Patch(`{metadata: {labels: {a: b}}}`)
		startOperator()
		Consistently(y.Untouched).Should(BeTrue())
		once.Until(unchecked)

		By("taking neither suspend nor resume for a review, whether or not the operator sees them apart")
		once.Edit("suspend: true").Until(func(s Status) bool { return s.Reason() == "Suspended" })
		once.Edit("suspend: false").Until(unchecked)
		stopOperator()
		once.Edit("suspend: true").Edit("suspend: null")
		startOperator()
		once.Until(unchecked)
		Consistently(y.Untouched).Should(BeTrue())
		once.Edit("timeout: 6m").Ready("Completed")
	})

	It("obeys the chart's limits on accounts, and works without the policy when told to", func() {
		withValues("--set", "defaultAccounts.admin.enabled=false,defaultAccounts.editor.enabled=false,admissionPolicy.enabled=false",
			"--set", "impersonation.serviceAccountNames={cleaner}")
		Expect(Kubectl("get", "serviceaccounts", "-n", System, "-o", "name")).NotTo(Or(mention("excise-admin"), mention("excise-editor")))
		for _, name := range []string{"cleaner", "other"} {
			Account(ns, name, `{apiGroups: [""], resources: [configmaps], verbs: ["*"]}`)
		}
		o := ConfigMap(ns, "x")
		RemoveResources(ns, deleteX).Stalled("NotAllowed")
		RemoveResources(System, deleteX).Stalled("NotAllowed")
		Expect(RemoveResources(ns, deleteX+", serviceAccountName: other").Stalled("NotAllowed").Message()).To(mention("impersonation.serviceAccountNames"))
		Expect(o.Untouched()).To(BeTrue())
		RemoveResources(ns, deleteX+", serviceAccountName: cleaner").Ready("Completed")
	})
})
