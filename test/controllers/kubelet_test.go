package controllers

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

// kubelet runs a program for as long as a namespace has a Pod, with that Pod's arguments and under its account.
type kubelet struct {
	namespace, program, dir string
	// args follow the Pod's, and so override them.
	args []string

	mu      sync.Mutex
	pod     types.UID
	process *exec.Cmd
}

func startKubelet(namespace, program string, args ...string) *kubelet {
	k := &kubelet{namespace: namespace, program: program, args: args, dir: GinkgoT().TempDir()}
	ctx, cancel := context.WithCancel(Ctx)
	var running sync.WaitGroup
	running.Go(func() {
		defer GinkgoRecover()
		wait.UntilWithContext(ctx, func(context.Context) { k.sync() }, 50*time.Millisecond)
	})
	DeferCleanup(func() {
		cancel()
		running.Wait()
		k.stop()
	})
	return k
}

func (k *kubelet) sync() {
	k.mu.Lock()
	defer k.mu.Unlock()
	var list corev1.PodList
	Expect(Admin.List(Ctx, &list, client.InNamespace(k.namespace))).To(Succeed())
	if slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.UID == k.pod }) {
		return
	}
	k.stop()
	if len(list.Items) > 0 {
		k.start(&list.Items[0])
	}
}

func (k *kubelet) start(pod *corev1.Pod) {
	token, err := Cluster.Token(pod.Namespace, pod.Spec.ServiceAccountName)
	if err != nil { // The account is gone, so the Pod cannot start.
		return
	}
	config, err := clientcmd.LoadFromFile(Cluster.Kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo].Token = token
	kubeconfig, scratch := filepath.Join(k.dir, "kubeconfig"), filepath.Join(k.dir, "tmp") // Flux purges its TMPDIR.
	Expect(clientcmd.WriteToFile(*config, kubeconfig)).To(Succeed())
	Expect(os.MkdirAll(scratch, 0o700)).To(Succeed())

	k.pod, k.process = pod.UID, exec.Command(k.program, slices.Concat(pod.Spec.Containers[0].Args, k.args)...)
	k.process.Env = []string{"KUBECONFIG=" + kubeconfig, "TMPDIR=" + scratch, "RUNTIME_NAMESPACE=" + pod.Namespace}
	k.process.Stdout, k.process.Stderr = GinkgoWriter, GinkgoWriter
	Expect(k.process.Start()).To(Succeed())
	ready := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`))
	Expect(client.IgnoreNotFound(Admin.Status().Patch(Ctx, pod, ready))).To(Succeed())
}

func (k *kubelet) stop() {
	if k.process != nil {
		_ = k.process.Process.Kill()
		_ = k.process.Wait() // It was killed.
	}
	k.pod, k.process = "", nil
}

// signal reaches the program, and reports whether one runs.
func (k *kubelet) signal(signal os.Signal) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.process != nil && k.process.Process.Signal(signal) == nil
}
