package integration

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	. "excise.dev/excise/test/support"
)

var _ = It("The chart mounts a team's catalog where the operator reads it", func() {
	rendered := Helm("template", "excise", "charts/excise", "-n", System,
		"--set-json", `catalog=[{"finalizers": ["shop.example.com/*"], "project": "Shop"}]`)
	Pipe(rendered, "apply", "--dry-run=server", "-f", "-")
	var (
		objects    = byName(rendered)
		deployment appsv1.Deployment
		configMap  corev1.ConfigMap
	)
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(objects["Deployment excise"].Object, &deployment)).To(Succeed())
	pod := deployment.Spec.Template.Spec
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(objects["ConfigMap "+pod.Volumes[0].ConfigMap.Name].Object, &configMap)).
		To(Succeed())
	Expect(pod.Containers[0].Args).To(ContainElement("--catalog=" + pod.Containers[0].VolumeMounts[0].MountPath + "/catalog.yaml"))

	file := filepath.Join(GinkgoT().TempDir(), "catalog.yaml")
	Expect(os.WriteFile(file, []byte(configMap.Data["catalog.yaml"]), 0o600)).To(Succeed())
	Expect(finalizers.Load(file)).To(Succeed())
	Expect(finalizers.Lookup(kube.Pods, "shop.example.com/x").Project).To(Equal("Shop"))
})
