package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

var _ = Describe("A release, away from the checkout,", func() {
	var dist, work string
	// run has the programs in the working folder on its PATH.
	run := func(program string, args ...string) string {
		GinkgoHelper()
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Stderr = work, GinkgoWriter
		cmd.Env = append(Cluster.Env(), "DOCKER_CONFIG="+work, "PATH="+work+string(os.PathListSeparator)+os.Getenv("PATH"))
		out, err := cmd.Output()
		Expect(err).NotTo(HaveOccurred(), string(out))
		return strings.TrimSpace(string(out))
	}
	only := func(pattern string) string {
		GinkgoHelper()
		matches, err := filepath.Glob(filepath.Join(dist, pattern))
		Expect(matches, err).To(HaveLen(1), "make bin/dist makes it")
		return matches[0]
	}
	BeforeEach(func() { dist, work = filepath.Join(Cluster.Root, "bin", "dist"), GinkgoT().TempDir() })

	It("frees a stuck object with the plugin from its archive, which kubectl finds", func() {
		run("tar", "-xzf", only("kubectl-excise_*.tar.gz"))
		stuck := ConfigMap(ns, "x", hold).Delete()
		run(filepath.Join(Cluster.Bin, "kubectl"), "excise", "finalizers", "configmap/x", "test.example.com/hold", "-n", ns, "--yes")
		Expect(stuck.Exists()).To(BeFalse())
	})

	It("pushes an image that is not root's, and whose two programs both remove", func() {
		if runtime.GOOS != "linux" {
			Skip("the image's programs are for Linux")
		}
		crane := filepath.Join(Cluster.Root, "bin", "crane")
		registry, err := gexec.Start(exec.Command(crane, "registry", "serve", "--address=127.0.0.1:0"), GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { registry.Kill().Wait("1m") })
		serving := regexp.MustCompile(`serving on port (\d+)`)
		Eventually(registry.Err).Should(gbytes.Say(serving.String()))
		image := "127.0.0.1:" + string(serving.FindSubmatch(registry.Err.Contents())[1]) + "/excise:test"

		run("make", "-C", Cluster.Root, "push", "IMAGE="+image, "IMAGE_TAR="+only("excise_*_image.tar"))
		platform := "--platform=linux/" + runtime.GOARCH
		run(crane, "validate", "--remote="+image)
		Expect(run(crane, "config", platform, image)).To(mention(`"User":"65532:65532"`, `"Entrypoint":["/excise"]`))
		run(crane, "export", platform, image, "root.tar")
		run("tar", "-xf", "root.tar")

		stopOperator()
		fromImage, err := Cluster.StartOperator(localcluster.OperatorOptions{Binary: filepath.Join(work, "excise")})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(fromImage.Terminate)
		a, b := ConfigMap(ns, "a", hold).Delete(), ConfigMap(ns, "b")
		RemoveFinalizers(ns, "target: {%s, name: a}, %s", cm, hold).Ready("Completed")
		run(filepath.Join(work, "kubectl-excise"), "delete", "configmap/b", "-n", ns, "--yes")
		Expect([]bool{a.Exists(), b.Exists()}).To(HaveEach(BeFalse()))
	})
})
