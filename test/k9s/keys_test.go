package k9s

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

const (
	why     = "Y"
	preview = "Q"
	hold    = "finalizers: [test.example.com/hold]"
)

var _ = Describe("In k9s", func() {
	// previews expects the preview of an object's delete, and the object as it was.
	previews := func(s session, o Object, ref string) {
		GinkgoHelper()
		Expect(s.press(preview)).To(ContainSubstring("Planned  %s would be deleted", ref))
		Expect(o.Untouched()).To(BeTrue())
	}

	It("one key says why an object is stuck", func() {
		stuck := ConfigMap(ns, "ledger", hold).Delete()
		version := stuck.Now().GetResourceVersion()
		s := open("ledger", nil, "-n", ns, "-c", "configmaps /ledg")
		Expect(s.press(why)).To(MatchRegexp(`(?s)ConfigMap %s/ledger has been terminating.*Finalizer test.example.com/hold`, ns))
		Expect(stuck.Now().GetResourceVersion()).To(Equal(version))
	})

	It("the other previews a delete with all that goes, in the row's namespace, and deletes nothing", func() {
		owner := ConfigMap(ns, "orders", "labels: {pick: "+ns+"}")
		dependent := ConfigMap(ns, "settings", "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: orders, uid: "+string(owner.GetUID())+"}]")
		s := open("orders", nil, "-A", "-c", "configmaps pick="+ns)
		Expect(s.press(preview)).To(MatchRegexp(`Planned  ConfigMap %s/orders would be deleted\s+└─ ConfigMap settings`, ns))
		Expect([]bool{owner.Untouched(), dependent.Untouched()}).To(HaveEach(BeTrue()))
	})

	It("a refusal stays on the screen", func() {
		ConfigMap(ns, "ledger", `labels: {cleanup.excise.dev/protect: "true"}`)
		Expect(open("ledger", nil, "-n", ns, "-c", "configmaps /ledg").press(preview)).To(ContainSubstring("Stalled, Protected"))
	})

	It("both keys work on a Pod, whose view has the most keys of its own", func() {
		pod := Pod(ns, "writer")
		s := open("writer", nil, "-n", ns, "-c", "pods")
		Expect(s.press(why)).To(ContainSubstring("Pod %s/writer has not been deleted", ns))
		Expect(s.press(preview)).To(ContainSubstring("Pod %s/writer would be deleted", ns))
		Expect(pod.Now().GetDeletionTimestamp()).To(BeNil())
	})

	It("both keys work on a Namespace", func() {
		other := NewNamespace("pick: " + ns)
		s := open(other, nil, "-c", "namespaces pick="+ns)
		s.terminal.Type("j") // The first row is k9s's own "all".
		Expect(s.press(why)).To(ContainSubstring("Namespace %s has not been deleted", other))
		Expect(s.press(preview)).To(ContainSubstring("Namespace %s would be deleted", other))
		Expect(Namespace(other).Now().GetDeletionTimestamp()).To(BeNil())
	})

	It("both keys tell a custom resource from another kind of the same name", func() {
		_, group := CRD("Secret")
		custom := Create(ns, `{apiVersion: %s/v1, kind: Secret, metadata: {name: ledger}}`, group)
		s := open("ledger", nil, "-n", ns, "-c", group+"/v1/secrets")
		Expect(s.press(why)).To(ContainSubstring("Secret %s/ledger has not been deleted", ns))
		previews(s, custom, "Secret "+ns+"/ledger")
	})

	It("a cluster-scoped object's name stays text", func() {
		const name = "-a 'b' \"c\"; $(touch d) `touch e` * $NAME"
		role := Create("", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %q, labels: {pick: %s}}}`, name, ns)
		s := open("$NAME", nil, "-c", "clusterroles pick="+ns)
		Expect(s.press(why)).To(ContainSubstring("ClusterRole %s has not been deleted", name))
		previews(s, role, "ClusterRole "+name)
		Expect(filepath.Glob(filepath.Join(home, "[de]"))).To(BeEmpty())
	})

	// The manual states this limit.
	It("the name 1 arrives as true, as k9s takes it for a boolean", func() {
		ConfigMap(ns, `"1"`, "labels: {pick: one}")
		Expect(open(ns, nil, "-A", "-c", "configmaps pick=one").press(why)).To(ContainSubstring("ConfigMap %s/true does not exist", ns))
	})

	Context("where the default kubeconfig does not sign in,", func() {
		const context = "team a"
		var ledger Object
		var stale, valid string
		BeforeEach(func() {
			ledger = ConfigMap(ns, "ledger")
			stale = writeKubeconfig(".kube/config", "stale", "expired")
			valid = writeKubeconfig("my configs/team", context, Cluster.Config.BearerToken)
		})
		both := func(env []string, flag string) {
			GinkgoHelper()
			s := open("ledger", env, flag, "-n", ns, "-c", "configmaps /ledg")
			Expect(s.press(why)).To(ContainSubstring("ConfigMap %s/ledger has not been deleted", ns))
			previews(s, ledger, "ConfigMap "+ns+"/ledger")
		}

		It("the keys use the file in --kubeconfig", func() { both(nil, "--kubeconfig="+valid) })

		It("the keys use k9s's context, from several files in KUBECONFIG", func() {
			both([]string{"KUBECONFIG=" + stale + ":" + valid}, "--context="+context)
		})
	})
})
