package support

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WriteChart makes a chart with one template.
func WriteChart(template string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.Mkdir(filepath.Join(dir, "templates"), 0o700)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("apiVersion: v2\nname: app\nversion: 1.0.0\n"), 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte("# app\n"+template), 0o600)).To(Succeed())
	return dir
}

// RunPluginPod stands in for a kubelet. It waits for the namespace's one Pod, runs its command with a token of its
// account, and writes how that ended into its status.
func RunPluginPod(namespace string) <-chan Ran {
	GinkgoHelper()
	var pods corev1.PodList
	Eventually(func() []corev1.Pod {
		Expect(Admin.List(Ctx, &pods, client.InNamespace(namespace))).To(Succeed())
		return pods.Items
	}).Should(HaveLen(1))
	pod, ended := pods.Items[0], make(chan Ran, 1)
	Expect(pod.Spec.Containers[0].Command).To(ConsistOf("/kubectl-excise"))
	token, err := Cluster.Token(namespace, pod.Spec.ServiceAccountName)
	Expect(err).NotTo(HaveOccurred())
	go func() {
		defer GinkgoRecover()
		ran, phase := Excise(append(pod.Spec.Containers[0].Args, "--token="+token)...), corev1.PodSucceeded
		if ran.Code != 0 {
			phase = corev1.PodFailed
		}
		Kubectl("patch", "-n", namespace, "pod", pod.Name, "--subresource=status", "-p", `{"status":{"phase":"`+string(phase)+`"}}`)
		ended <- ran
	}()
	return ended
}
