package support

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
)

// Terminal is a run of a program on a pseudo-terminal.
type Terminal struct {
	screen   *gbytes.Buffer
	keyboard *os.File
	exited   chan int
}

// OnTerminal starts the plugin. With stdin, its standard input is a pipe, and the terminal is still the controlling one.
func OnTerminal(stdin string, env []string, args ...string) *Terminal {
	GinkgoHelper()
	cmd := PluginCommand(args...)
	cmd.Env = append(append(cmd.Env, "TERM=xterm", "NO_COLOR="), env...)
	if stdin != "" {
		cmd.Stdin = strings.NewReader(stdin)
	}
	return StartOnTerminal(cmd)
}

// StartOnTerminal starts any program, and ends it after the test.
func StartOnTerminal(cmd *exec.Cmd) *Terminal {
	GinkgoHelper()
	keyboard, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 40, Cols: 120}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 2})
	Expect(err).NotTo(HaveOccurred())
	t := &Terminal{gbytes.NewBuffer(), keyboard, make(chan int, 1)}
	go func() {
		_, _ = io.Copy(t.screen, keyboard) // It ends with an error, when the program has closed its side.
		_ = cmd.Wait()
		t.exited <- cmd.ProcessState.ExitCode()
	}()
	DeferCleanup(func() {
		_, _ = cmd.Process.Kill(), keyboard.Close()
		GinkgoWriter.Printf("$ %s\n%s", cmd, strings.ReplaceAll(t.Screen(), "\r\x1b[K", "\n"))
		Expect(Leaks(t.Screen())).To(BeFalse(), "a Secret's value is on the screen")
	})
	return t
}

// Shows waits until output that has not been matched before matches a regular expression.
func (t *Terminal) Shows(pattern string) *Terminal {
	GinkgoHelper()
	Eventually(t.screen).Should(gbytes.Say("%s", pattern))
	return t
}

// Type presses keys.
func (t *Terminal) Type(keys string) *Terminal {
	GinkgoHelper()
	Expect(t.keyboard.WriteString(keys)).Error().NotTo(HaveOccurred())
	return t
}

// Exits waits for an exit code.
func (t *Terminal) Exits(code int) *Terminal {
	GinkgoHelper()
	var got int
	Eventually(t.exited).Should(Receive(&got))
	Expect(got).To(Equal(code), t.Screen())
	return t
}

// Screen is all that was written.
func (t *Terminal) Screen() string { return string(t.screen.Contents()) }
