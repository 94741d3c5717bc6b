package plugin

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

var _ = Describe("leftovers", func() {
	const rbac = "apiVersion: rbac.authorization.k8s.io/v1"
	released := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	var (
		domain, group, home string
		crd, cert, manager  Object
		// own is all else that the operator installed, and others what must stay.
		own, others []Object
	)
	role := func(rules ...string) Object {
		return Create("", `{%s, kind: ClusterRole, metadata: {name: %s}, rules: [%s]}`, rbac, Unique("role"), strings.Join(rules, ","))
	}
	bind := func(role, subject string) Object {
		return Create("", `{%s, kind: ClusterRoleBinding, metadata: {name: %s}, subjects: [%s],
			roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}}`, rbac, Unique("binding"), subject, role)
	}
	rule := func(group, resources string) string {
		return fmt.Sprintf(`{apiGroups: [%q], resources: [%s], verbs: [get, list, watch, update, patch]}`, group, resources)
	}
	webhook := func(group string) Object {
		return Create("", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s},
			webhooks: [{name: vw.kb.io, admissionReviewVersions: [v1], sideEffects: None,
			clientConfig: {service: {namespace: %s, name: %[1]s}},
			rules: [{apiGroups: [%[3]q], apiVersions: ["*"], resources: ["*"], operations: [UPDATE, DELETE]}]}]}`,
			Unique("hook"), home, group)
	}
	stateOfDomain := func() string {
		GinkgoHelper()
		var all struct {
			Items []struct {
				Domain     string
				Controller struct{ State string }
				Counts     map[string]int
			}
		}
		Excise("leftovers", "-o", "json").Exits(0).Decode(&all)
		for _, item := range all.Items {
			if item.Domain == group {
				Expect(item.Counts).To(Equal(map[string]int{"crds": 1, "objects": 1, "finalizers": 1, "webhooks": 1}))
				return item.Controller.State
			}
		}
		return ""
	}

	BeforeEach(func() {
		domain, home = Unique("certy")+".io", NewNamespace()
		group = "certs." + domain
		crd = CRDIn(group, "Cert")
		cert = Create(ns, `{apiVersion: %s/v1, kind: Cert, metadata: {name: web, finalizers: [%[1]s/revoke]}}`, group)
		Create(home, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: manager}}`)
		manager = Create(home, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {serviceAccountName: manager, %s}}}}`, Container)
		account, devs := "{kind: ServiceAccount, name: manager, namespace: "+home+"}", "{kind: Group, name: devs}"
		managing, viewing := role(rule(group, "certs, certs/status"), rule("", "secrets")), role(rule(group, "certs"))
		team, shared := role(rule(group, "certs"), rule("", "pods")), role(rule(group, "certs"), rule("other.example.org", "things"))
		own = []Object{
			managing, viewing, bind(managing.GetName(), account), bind(viewing.GetName(), devs), bind("view", account), webhook(group),
			Create(ns, `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: 1a2b3c.%s}}`, domain),
		}
		others = []Object{team, shared, bind(team.GetName(), devs), bind(shared.GetName(), devs), webhook(Unique("other") + ".example.org")}
		Eventually(func() error { return Admin.Delete(Ctx, cert.DeepCopy(), client.DryRunAll) }).
			Should(MatchError(ContainSubstring("vw.kb.io")))
	})

	It("says first that the operator is there, and offers nothing that would skip its cleanup", func() {
		DeferCleanup(func() {
			own[5].Delete()
			Eventually(func() error { return Admin.Patch(Ctx, cert.Unstructured, released) }).Should(Succeed())
		})
		Expect(Excise("leftovers", domain).Exits(0).Stdout).To(HavePrefix("The operator of " + domain + " is installed, and is down."))
		Expect(stateOfDomain()).To(Equal("Down"))
		Expect(Parse(Excise("leftovers", domain, "-o", "manifest").Exits(0).Stdout)).To(BeEmpty())

		Eventually(func() string { return Kubectl("get", "pods", "-n", home, "-o", "name") }).ShouldNot(BeEmpty())
		pod := strings.TrimSpace(Kubectl("get", "pods", "-n", home, "-o", "name"))
		Kubectl("patch", "-n", home, pod, "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
		Expect(Excise("leftovers", domain).Exits(0).Stdout).To(And(HavePrefix("The operator of "+domain+" still runs."),
			mention("Deployment "+home+"/manager", "  kubectl excise delete crds certs."+group+"\n")))
		Expect(stateOfDomain()).To(Equal("Running"))
		Expect(Parse(Excise("leftovers", domain, "-o", "manifest").Exits(0).Stdout)).To(BeEmpty())
		Excise("leftovers", "-o", "manifest").Exits(2)
	})

	It("clears the roles, bindings, Lease and webhook of one that is gone, and leaves what serves others", func() {
		manager.Delete()
		Existing("v1", "ServiceAccount", home, "manager").Delete()
		Eventually(stateOfDomain).Should(Equal("NotFound"))
		Expect(Excise("leftovers", "--exit-code").Exits(3).Stdout).To(MatchRegexp(`(?m)^%s +NotFound +1 +1 +1 +1$`, group))

		ran := Excise("leftovers", domain, "-v=6").Exits(0)
		Expect(ran.Stdout).To(And(
			MatchRegexp(`(?m)^Lease %s/1a2b3c.%s +lease$`, ns, domain),
			MatchRegexp(`(?m)^ClusterRoleBinding %s +binding$`, own[2].GetName()),
			mention("ClusterRole "+others[0].GetName()+" is not deleted", "Group devs", "rules for other.example.org")))
		Expect(strings.Count(ran.Stderr, "/customresourcedefinitions")).To(Equal(1), "the CRDs are read in one list")

		ExciseWithInput(Excise("leftovers", domain, "-o", "manifest").Exits(0).Stdout, "run", "-f", "-", "--yes").Exits(0)
		Expect(append(own, crd)).To(HaveEach(HaveField("Exists()", false)))
		Expect(others).To(HaveEach(HaveField("Untouched()", true)))
		var after struct{ Items []struct{ Kept string } }
		Excise("leftovers", domain, "-o", "json").Exits(0).Decode(&after)
		Expect(after.Items).To(And(HaveLen(2), HaveEach(HaveField("Kept", Not(BeEmpty())))))
	})
})
