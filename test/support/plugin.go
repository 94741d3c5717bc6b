package support

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Ran is a run of the plugin that has ended.
type Ran struct {
	Stdout, Stderr string
	Code           int
}

// PluginCommand prepares a run of the built plugin, as administrator.
func PluginCommand(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(Cluster.Root, "bin", "kubectl-excise"), args...)
	cmd.Dir, cmd.Env = Cluster.Root, Cluster.Env()
	return cmd
}

// Excise runs the plugin without a terminal, and fails if it prints a Secret's value.
func Excise(args ...string) Ran {
	GinkgoHelper()
	return ExciseWithInput("", args...)
}

// ExciseWithInput is Excise with standard input.
func ExciseWithInput(stdin string, args ...string) Ran {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd := PluginCommand(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() { _ = cmd.Process.Kill() })
	_ = cmd.Wait() // The exit code says it all.
	GinkgoWriter.Printf("$ kubectl excise %s\n%s%s", strings.Join(args, " "), &stderr, &stdout)
	Expect(Leaks(stdout.String()+stderr.String())).To(BeFalse(), "the plugin printed a Secret's value")
	return Ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Exits expects an exit code.
func (r Ran) Exits(code int) Ran {
	GinkgoHelper()
	Expect(r.Code).To(Equal(code), "%s%s", r.Stderr, r.Stdout)
	return r
}

// Decode reads standard output as JSON.
func (r Ran) Decode(into any) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(r.Stdout), into)).To(Succeed(), r.Stdout)
}
