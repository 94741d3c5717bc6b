package plugin

import (
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("Replacing an immutable Secret", func() {
	const replace = "--if-immutable=Replace"
	var file string
	BeforeEach(func() { file = filepath.Join(GinkgoT().TempDir(), "backup") })
	immutable := func(name string, keys ...string) Object {
		GinkgoHelper()
		return Create(ns, "%s", SecretManifest(name, "immutable: true", keys...))
	}

	It("is seen through by keys and by restore when the terminal is closed", func() {
		db, token := immutable("db", "kept", "old"), tenant("edit")
		deleting, proceed := make(chan struct{}), make(chan struct{})
		Webhook("Validating", ns, "secrets", func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
			if request.Name == "db" && request.Operation == admissionv1.Delete && !*request.DryRun {
				deleting <- struct{}{}
				<-proceed
			}
			return nil
		})
		hangUp := func(args ...string) {
			GinkgoHelper()
			cmd := PluginCommand(append(args, "-n", ns, "--yes", token)...)
			Expect(cmd.Start()).To(Succeed())
			Eventually(deleting).Should(Receive())
			for range 2 { // The shell sends one, and the kernel another.
				_ = cmd.Process.Signal(syscall.SIGHUP)
				time.Sleep(100 * time.Millisecond)
			}
			proceed <- struct{}{}
			_ = cmd.Wait() // The exit code says it all.
			Expect(cmd.ProcessState.ExitCode()).To(BeElementOf(0, 130))
			Expect(SecretsLabelled(ns, v1alpha1.StagedLabel)).To(BeEmpty())
		}
		hangUp("keys", "db", "old", replace, "--backup", file)
		Expect(db.Now().Object["data"]).To(And(HaveKey("kept"), Not(HaveKey("old"))))
		hangUp("restore", "-f", file)
		Expect(db.Now().Object["data"]).To(And(HaveKey("kept"), HaveKey("old")))
	})
})
