package cli

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryCommandHasExamplesWhoseFlagsExist(t *testing.T) {
	p, _ := testPlugin()
	root := p.rootCommand()
	invocation, flag := regexp.MustCompile(`kubectl excise ([a-z-]+)([^|\n]*)`), regexp.MustCompile(` --([a-z-]+)`)
	for _, cmd := range root.Commands() {
		if !strings.Contains(cmd.Example, "kubectl excise "+cmd.Name()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			used, _, err := root.Find(example[1:2])
			for _, name := range flag.FindAllStringSubmatch(example[2], -1) {
				if err != nil || used.Flag(name[1]) == nil {
					t.Errorf("%q has an unknown command or flag", example[0])
				}
			}
		}
	}
}
