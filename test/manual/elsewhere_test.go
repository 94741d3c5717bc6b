package manual

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// A cover says what tests a command that this suite cannot run: a file, and the text in it that does.
type cover struct{ file, text string }

// notRun has the only commands of the manual that a reader passes over.
var notRun = map[string]cover{
	"make demo": {".ci/run", "\nmake demo\n"},
	"make test": {".ci/run", "\nmake test\n"},
	// The end-to-end suite tests bin/dist, which has the same recipe.
	"make dist PLATFORMS=linux/amd64":                   {"Makefile", "\ndist bin/dist:"},
	"make push IMAGE=registry.example.com/excise:0.1.0": {"test/e2e/release_test.go", `"push", "IMAGE="+image`},
	// These would replace and stop a cluster that the developer has up. Only their existence is checked; make demo
	// starts the same cluster in the foreground.
	"make up":   {"Makefile", "\nup:"},
	"make down": {"Makefile", "\ndown:"},
}

// bare is the command without its comment.
func (c command) bare() string {
	text, _, _ := strings.Cut(c.text, " #")
	return strings.TrimSpace(text)
}

func (c command) isNotRun() bool {
	_, listed := notRun[c.bare()]
	return listed
}

var _ = Describe("A command that is not run here", func() {
	It("is still in the manual, shows no output, and is still covered where the list says", func() {
		var found []string
		for _, page := range pages() {
			for _, b := range blocksOf(page) {
				for _, c := range b.commands {
					if c.isNotRun() {
						found = append(found, c.bare())
						Expect(c.shown).To(BeEmpty(), b.place)
					}
				}
			}
		}
		for text, by := range notRun {
			Expect(found).To(ContainElement(text))
			Expect(readFile(by.file)).To(ContainSubstring(by.text), text)
		}
	})
})
