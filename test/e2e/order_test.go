package e2e

import (
	"context"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

// millOperator is an operator whose controller is a goroutine. That finalizes a Mill only while its Deployment, its
// credentials and its rights are there, and only once the Pod that the Mill names is gone.
type millOperator struct {
	group, finalizer        string
	deployment, credentials Object
	paused                  atomic.Bool
	finalized               atomic.Int32
}

// installMillOperator runs it in one namespace, with its rights and credentials in another or the same.
func installMillOperator(home, tenant string) *millOperator {
	GinkgoHelper()
	const app = "labels: {app: mill}"
	_, group := CRD("Mill")
	m := &millOperator{group: group, finalizer: group + "/grind"}
	Create(home, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: mill, %s}}`, app)
	Create(tenant, `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: mill, %s},
		rules: [{apiGroups: [%s], resources: [mills, mills/status, mills/finalizers], verbs: ['*']}]}`, app, group)
	Create(tenant, `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: mill, %s},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mill}, subjects: [{kind: ServiceAccount, namespace: %s, name: mill}]}`, app, home)
	m.credentials = Create(tenant, `{apiVersion: v1, kind: Secret, metadata: {name: credentials, %s}}`, app)
	m.deployment = Create(home, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: mill, %s}, spec: {selector: {matchLabels: {pod: mill}},
		template: {metadata: {labels: {pod: mill}}, spec: {serviceAccountName: mill, containers: [{name: main, image: mill}]}}}}`, app)

	config := rest.CopyConfig(Cluster.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + home + ":mill"
	own, err := client.New(config, client.Options{})
	Expect(err).NotTo(HaveOccurred())
	ctx, stop := context.WithCancel(Ctx)
	DeferCleanup(stop)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { m.reconcile(ctx, own, tenant) }, 300*time.Millisecond)
	return m
}

func (m *millOperator) reconcile(ctx context.Context, own client.Client, namespace string) {
	live := func(o Object) bool {
		now := o.DeepCopy()
		return Admin.Get(ctx, client.ObjectKeyFromObject(now), now) == nil && now.GetDeletionTimestamp() == nil
	}
	mills := &unstructured.UnstructuredList{}
	mills.SetGroupVersionKind(schema.GroupVersionKind{Group: m.group, Version: "v1", Kind: "Mill"})
	if m.paused.Load() || !live(m.deployment) || !live(m.credentials) || own.List(ctx, mills, client.InNamespace(namespace)) != nil {
		return
	}
	for _, mill := range mills.Items {
		if mill.GetDeletionTimestamp() != nil && !live(Existing("v1", "Pod", namespace, "worker")) {
			mill.SetFinalizers(nil)
			if own.Update(ctx, &mill) == nil {
				m.finalized.Add(1)
			}
		}
	}
}

func (m *millOperator) newMill(namespace string) Object {
	GinkgoHelper()
	Pod(namespace, "worker").Patch("{metadata: {labels: {app: mill}}}")
	return Create(namespace, `{apiVersion: %s/v1, kind: Mill, metadata: {name: wheat, labels: {app: mill}, finalizers: [%s]}}`, m.group, m.finalizer)
}

var _ = Describe("The order of a delete", func() {
	namespace := func() string { return "target: {apiVersion: v1, kind: Namespace, name: " + ns + "}" }

	DescribeTable("lets a controller finish inside a namespace", func(elsewhere bool) {
		home := ns
		if elsewhere {
			home = NewNamespace()
		}
		m := installMillOperator(home, ns)
		mill := m.newMill(ns)
		Expect(Excise("delete", "namespace", ns, "--dry-run").Exits(0).Stdout).To(mention("Stage 1: Mill "+ns+"/wheat", "Stage 2:"))
		Expect(mill.Untouched()).To(BeTrue())
		Expect(Excise("delete", "namespace", ns, "--dry-run", "--order", "None").Exits(0).Stdout).To(mention("Hangs"))
		RemoveResources(System, "%s", namespace()).Ready("Completed")
		Expect(Namespace(ns).Exists()).To(BeFalse())
		Expect(m.finalized.Load()).To(BeEquivalentTo(1))
	}, Entry("that holds the operator", false), Entry("that holds only its rights and credentials", true))

	DescribeTable("lets a controller finish among the objects of a selector", func(mode string) {
		m := installMillOperator(ns, ns)
		m.newMill(ns)
		RemoveResources(System, "mode: %s, target: {kinds: [deploy, sa, secrets, roles, rolebindings, pods, mills.%s], namespace: %s, "+
			"selector: {matchLabels: {app: mill}}}", mode, m.group, ns).Counts(7, 0, 0, 0)
		Expect(m.finalized.Load()).To(BeEquivalentTo(1))
		Expect(m.deployment.Exists()).To(BeFalse())
	}, Entry("once", "Once"), Entry("in a standing rule", "Continuous"))

	It("stalls with the controller in place, and goes on after a restart under the same approval and backup", func() {
		m := installMillOperator(ns, ns)
		m.paused.Store(true)
		mill := m.newMill(ns)
		mill.Patch("{status: {conditions: [{type: Ready, status: 'False', reason: Jammed, message: the stones are jammed}]}}")
		r := RemoveResources(System, "%s, timeout: 2s, backup: {}, dryRun: true", namespace())
		r.Edit("dryRun: false, expectPlan: '%s'", r.Ready("DryRun").PlanDigest)
		Eventually(func() string { return r.Stalled("StillTerminating").Message() }).Should(mention("Mill "+ns+"/wheat", "the stones are jammed"))
		Expect(mill.Now().GetDeletionTimestamp()).NotTo(BeNil())
		ConfigMap(ns, "put-back", ownedBy(mill))

		crashOperator()
		startOperator()
		Consistently(func() bool { return Namespace(ns).Now().GetDeletionTimestamp() == nil && m.deployment.Exists() }).Should(BeTrue())
		m.paused.Store(false)
		r.Ready("Completed")
		Expect(m.finalized.Load()).To(BeEquivalentTo(1))
		Excise("restore", "resourceremoval/"+r.GetName(), "-n", System, "--yes").Exits(0)
		Expect(mill.Exists() && Existing("v1", "Pod", ns, "worker").Exists()).To(BeTrue())
	})

	It("deletes nothing ahead of a namespace that its guards keep", func() {
		mill := installMillOperator(ns, ns).newMill(ns)
		boundClaim("")
		RemoveResources(System, "%s", namespace()).Stalled("WouldDestroyData")
		Expect(mill.Untouched()).To(BeTrue())
	})

	It("is plain, with the risk Hangs, for an account that may not delete the contents", func() {
		installMillOperator(ns, ns).newMill(ns)
		name := Unique("janitor")
		Create(System, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}`, name)
		Grant("", "{kind: ServiceAccount, namespace: "+System+", name: "+name+"}",
			"{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}", "{apiGroups: [''], resources: [namespaces], verbs: [delete]}")
		r := RemoveResources(System, "%s, serviceAccountName: %s, timeout: 2s", namespace(), name)
		Expect(risks(r.Stalled("StillTerminating").Only())).To(ContainElement(mention("Hangs Mill wheat", "may not delete")))
		Expect(Namespace(ns).Now().GetDeletionTimestamp()).NotTo(BeNil())
	})

	It("shows Hangs when a controller goes and its objects stay", func() {
		installMillOperator(ns, ns).newMill(ns)
		Expect(Excise("delete", "deployment/mill", "-n", ns, "--dry-run").Exits(0).Stdout).To(mention("Hangs", ns+"/wheat"))
	})
})
