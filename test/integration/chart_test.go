package integration

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

var _ = Describe("The chart", func() {
	render := func(args ...string) map[string]*unstructured.Unstructured {
		GinkgoHelper()
		return byName(Helm(append([]string{"template", "excise", "charts/excise", "-n", System}, args...)...))
	}

	DescribeTable("rejects", func(setting, message string) {
		_, err := Cluster.Run("", "helm", "template", "charts/excise", "--set", setting)
		Expect(err).To(MatchError(ContainSubstring(message)))
	},
		Entry("an unknown key", "replicas=2", "replicas"),
		Entry("an unknown nested key", "defaultAccounts.admin.enable=false", "enable"),
		Entry("a word for a switch", "impersonation.constrained=maybe", "constrained"),
		Entry("a value out of range", "concurrency=0", "concurrency"),
		Entry("several replicas that would all work", "replicaCount=2,leaderElection.enabled=false", "leaderElection"),
	)

	It("installs the same as config/default, whose objects the server accepts", func() {
		kustomized := byName(Kubectl("kustomize", "config/default"))
		Expect(kustomized).To(HaveKey("Namespace " + System))
		delete(kustomized, "Namespace "+System)
		Expect(kustomized).To(Equal(render("--set", "crds.keep=false")))
		Kubectl("apply", "-k", "config/default", "--dry-run=server")
	})

	It("makes a Pod that passes the restricted level, with a read-only root, probes and resources", func() {
		var deployment appsv1.Deployment
		Expect(Admin.Get(Ctx, client.ObjectKey{Namespace: System, Name: "excise"}, &deployment)).To(Succeed())
		Namespace(ns).Patch(`{metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}}`)
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "x"}, Spec: deployment.Spec.Template.Spec}
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "", ""
		lax := pod.DeepCopy()
		lax.Spec.SecurityContext = nil
		Eventually(func() error { return Admin.Create(Ctx, lax.DeepCopy(), client.DryRunAll) }).Should(MatchError(ContainSubstring("violates PodSecurity")))
		Expect(Admin.Create(Ctx, pod, client.DryRunAll)).To(Succeed())
		Expect(pod.Spec.Containers[0]).To(And(HaveField("SecurityContext.ReadOnlyRootFilesystem", HaveValue(BeTrue())),
			HaveField("LivenessProbe", Not(BeNil())), HaveField("Resources.Limits", HaveKey(corev1.ResourceMemory))))
	})

	It("passes on the image and scheduling values, and adds a disruption budget and a ServiceMonitor when asked", func() {
		Expect(render()).NotTo(Or(HaveKey("PodDisruptionBudget excise"), HaveKey("ServiceMonitor excise")))
		digest := "sha256:" + strings.Repeat("a", 64)
		objects := render("--set", "replicaCount=2,metrics.serviceMonitor.enabled=true,image.repository=r.example.com/excise,image.digest="+digest,
			"--set", "nodeSelector.pool=infra,tolerations[0].operator=Exists,priorityClassName=high,imagePullSecrets[0].name=pull,podLabels.team=a,extraArgs={--v=1}")
		Expect(objects).To(HaveKey("ServiceMonitor excise"))
		for _, name := range []string{"PodDisruptionBudget excise", "Deployment excise"} {
			objects[name].SetNamespace(ns)
			Expect(Admin.Create(Ctx, objects[name], client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed())
		}
		Expect(fmt.Sprint(objects["Deployment excise"].Object)).To(And(ContainSubstring("r.example.com/excise@"+digest), ContainSubstring("pool:infra"),
			ContainSubstring("operator:Exists"), ContainSubstring("priorityClassName:high"), ContainSubstring("name:pull"), ContainSubstring("team:a"), ContainSubstring("--v=1")))
	})

	DescribeTable("renders valid objects under an awkward release name", func(release string) {
		Pipe(Helm("template", release, "charts/excise", "-n", ns, "--set", "crds.install=false,replicaCount=2"), "create", "--dry-run=server", "-f", "-")
	}, Entry(nil, "123"), Entry(nil, "a.b"), Entry(nil, strings.Repeat("x", 53)))

	It("upgrades its CRDs", func() {
		const crd = "crd/resourceremovals.cleanup.excise.dev"
		Kubectl("patch", crd, "--type=json", "-p", `[{"op":"remove","path":"/spec/names/shortNames"}]`)
		Expect(Cluster.Install()).To(Succeed())
		Expect(Kubectl("get", crd, "-o", "jsonpath={.spec.names.shortNames}")).To(Equal(`["rr"]`))
	})
})

func byName(manifests string) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for _, o := range Parse(manifests) {
		objects[o.GetKind()+" "+o.GetName()] = o
	}
	return objects
}
