package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// A block is a fenced block of commands. In one marked sh, every line is a command or a comment. In one marked console,
// a command follows "$ ", and the other lines are its output.
type block struct {
	// place is the page and the line.
	place    string
	commands []command
}

type command struct {
	text string
	// shown is what the page says that it prints.
	shown []string
}

// GomegaString names a block in a failure.
func (b block) GomegaString() string { return b.place + ": " + b.commands[0].text }

// notCommands are the languages of the other blocks. A block in any further one might have commands, and is refused.
var notCommands = []string{"yaml", "diff", "text"}

func readFile(path string) string {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(Cluster.Root, path))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func blocksOf(page string) []block {
	GinkgoHelper()
	blocks, err := parseBlocks(page, readFile(page))
	Expect(err).NotTo(HaveOccurred())
	return blocks
}

func parseBlocks(page, text string) (blocks []block, err error) {
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i]) // A block in a list is indented.
	}
	for i := 0; i < len(lines); i++ {
		language, opens := strings.CutPrefix(lines[i], "```")
		if !opens {
			continue
		}
		place, length := fmt.Sprintf("%s:%d", page, i+1), slices.Index(lines[i+1:], "```")
		switch {
		case length < 0:
			return nil, fmt.Errorf("%s: the block has no end", place)
		case language == "sh" || language == "console":
			commands := parseCommands(lines[i+1:i+1+length], language == "console")
			if len(commands) == 0 {
				return nil, fmt.Errorf("%s: the block has no command; mark plain output as text", place)
			}
			blocks = append(blocks, block{place, commands})
		case !slices.Contains(notCommands, language):
			return nil, fmt.Errorf("%s: mark the block as sh, console, %s", place, strings.Join(notCommands, ", "))
		}
		i += length + 1
	}
	return blocks, nil
}

func parseCommands(lines []string, console bool) (commands []command) {
	for _, line := range lines {
		last := len(commands) - 1
		typed, prompted := strings.CutPrefix(line, "$ ")
		switch {
		case line == "" || (!console && strings.HasPrefix(line, "#")):
		case last >= 0 && strings.HasSuffix(commands[last].text, `\`):
			commands[last].text += "\n" + line
		case !console:
			commands = append(commands, command{text: line})
		case prompted:
			commands = append(commands, command{text: typed})
		case last < 0:
			return nil
		default:
			commands[last].shown = append(commands[last].shown, line)
		}
	}
	return commands
}

var _ = Describe("A page", func() {
	It("gives its commands with their output, also from an indented block", func() {
		Expect(parseBlocks("p", "```yaml\na: b\n```\n  ```sh\n  # why\n  a \\\n    b\n  ```\n```console\n$ c\nd\n\n$ e\n```\n")).To(Equal([]block{
			{"p:4", []command{{text: "a \\\nb"}}},
			{"p:9", []command{{text: "c", shown: []string{"d"}}, {text: "e"}}},
		}))
	})

	DescribeTable("is refused when commands could go unseen", func(text, problem string) {
		Expect(parseBlocks("p", text)).Error().To(MatchError(ContainSubstring(problem)))
	},
		Entry("in another language", "```bash\na\n```", "mark the block"),
		Entry("in no language", "```\na\n```", "mark the block"),
		Entry("without a prompt", "```console\na\n$ b\n```", "no command"),
		Entry("without an end", "```sh\na", "no end"),
	)
})
