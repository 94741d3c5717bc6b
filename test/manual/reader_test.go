package manual

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// A reader follows one page.
type reader struct {
	shell  shell
	unread []block
	// names has pairs of a generated name as the page shows it, and as it is in this cluster.
	names []string
}

func newReader(page string) *reader {
	GinkgoHelper()
	return &reader{shell: newShell(), unread: blocksOf(page)}
}

// runs types the first unread block that starts with this text. Each command must succeed, and print what the page
// shows. It returns all that was printed.
func (r *reader) runs(start string) string {
	GinkgoHelper()
	at := slices.IndexFunc(r.unread, func(b block) bool { return strings.HasPrefix(b.commands[0].text, start) })
	Expect(at).NotTo(Equal(-1), "the page has no more blocks that start with %q", start)
	b := r.unread[at]
	r.unread = slices.Delete(r.unread, at, at+1)
	By(b.GomegaString())

	commands, adapt := slices.DeleteFunc(b.commands, command.isNotRun), strings.NewReplacer(r.names...).Replace
	var typed []string
	for _, c := range commands {
		typed = append(typed, adapt(c.text))
	}
	printed, err := r.shell.run(typed)
	for i, text := range typed[:min(len(typed), len(printed))] {
		GinkgoWriter.Printf("$ %s\n%s", text, printed[i])
	}
	Expect(err).NotTo(HaveOccurred(), "%s: command %d failed:\n%s", b.place, len(printed), printed[len(printed)-1])
	for i, c := range commands {
		var shown []string
		for _, line := range c.shown {
			shown = append(shown, adapt(line))
		}
		Expect(firstMissing(shown, printed[i])).To(BeEmpty(), "%s shows a line that %s did not print. It printed:\n%s", b.place, typed[i], printed[i])
	}
	return strings.Join(printed, "")
}

// sees has the reader put a name that the server generated in place of the one on the page.
func (r *reader) sees(name, inPlaceOf string) { r.names = append(r.names, inPlaceOf, name) }

// opens returns a file in the reader's folder.
func (r *reader) opens(name string) string {
	GinkgoHelper()
	content, err := os.ReadFile(r.shell.path(name))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

// saves writes a file in the reader's folder.
func (r *reader) saves(name, content string) {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(r.shell.path(name)), 0o700)).To(Succeed())
	Expect(os.WriteFile(r.shell.path(name), []byte(content), 0o600)).To(Succeed())
}
