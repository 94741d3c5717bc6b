package manual

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

const (
	// preamble stops a block at the first command that fails, and has make work in the checkout with its defaults.
	preamble = `set -euo pipefail; unset BINDIR MAKEFLAGS; make() { command make -C "$CHECKOUT" "$@"; }`
	// separator is printed after each command, to tell its output from the next one's.
	separator = "\x1e"
	patience  = 3 * time.Minute
)

// answers are what a reader types when the screen ends in a prompt.
var answers = map[string]string{"[y/N] ": "y\n", "Value to find (not shown): ": leaked + "\r"}

// erased matches a line that the terminal has wiped, such as a progress bar, and the other carriage returns.
var erased = regexp.MustCompile(`[^\n\x1e]*\r\x1b\[K|\r`)

// A shell runs commands on a terminal, in a folder that looks like the checkout but takes the files that they write.
type shell struct{ dir string }

func newShell() shell {
	GinkgoHelper()
	s := shell{GinkgoT().TempDir()}
	for _, name := range []string{"charts", "config"} {
		Expect(os.Symlink(filepath.Join(Cluster.Root, name), s.path(name))).To(Succeed())
	}
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

// run returns what each command printed. After an error, the last is that of the command that failed.
func (s shell) run(commands []string) ([]string, error) {
	ctx, cancel := context.WithTimeout(Ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", preamble+"\n"+strings.Join(commands, "\nprintf '"+separator+"'\n"))
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	path := strings.Join([]string{s.path("gobin"), filepath.Join(Cluster.Root, "bin"), Cluster.Bin, os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Dir, cmd.Env = s.dir, append(Cluster.Env(), "PATH="+path, "GOBIN="+s.path("gobin"), "CHECKOUT="+Cluster.Root, "TERM=xterm", "NO_COLOR=1")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 200})
	if err != nil {
		return []string{""}, err
	}
	defer terminal.Close()
	screen := converse(terminal)
	return strings.Split(erased.ReplaceAllString(screen, ""), separator), cmd.Wait()
}

// converse answers each prompt, and returns the screen once the shell has closed its side of the terminal.
func converse(terminal *os.File) string {
	var screen []byte
	for output := bufio.NewReader(terminal); ; {
		next, err := output.ReadByte()
		if err != nil {
			return string(screen)
		}
		screen = append(screen, next)
		for prompt, answer := range answers {
			if bytes.HasSuffix(screen, []byte(prompt)) {
				_, _ = terminal.WriteString(answer) // If nobody reads it, the exit code says why.
			}
		}
	}
}
