package target

import (
	"strings"

	"github.com/google/cel-go/cel"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A search in an expression", func() {
	object := map[string]any{"object": map[string]any{"big": strings.Repeat("a", 600<<10), "half": strings.Repeat("a", 300<<10) + "b", "name": "héllo-1", "n": 1}}
	evaluate := func(text string) (any, error) {
		e, err := compile("target.where", text, "true or false", cel.BoolType)
		Expect(err).NotTo(HaveOccurred())
		value, err := e.program.eval(object)
		if err != nil {
			return nil, err
		}
		return value.Value(), nil
	}

	DescribeTable("gives its answer", func(text string) { Expect(evaluate(text)).To(BeTrue()) },
		Entry(nil, `object.name.matches("^h.llo-[0-9]{1,3}$") && !matches(object.name, "^x")`),
		Entry(nil, `object.name.matches(object.name)`),
		Entry(nil, `!object.big.matches("(?i)password|token|secret")`),
		Entry(nil, `object.name.indexOf("l") == 2 && object.name.indexOf("l", 3) == 3 && object.name.lastIndexOf("l") == 3 && object.name.indexOf("") == 0`),
	)

	DescribeTable("fails", func(text, message string) { Expect(evaluate(text)).Error().To(MatchError(ContainSubstring(message))) },
		Entry(nil, `object.big.matches("[a-z]{1000}b") || true`, "cost limit"),
		Entry(nil, `object.big.indexOf(object.half) > 0`, "cost limit"),
		Entry(nil, `object.n.matches("a")`, "no such overload"),
		Entry(nil, `object.name.matches(object.name + "(")`, "missing closing )"),
	)

	It("with a pattern that is none does not compile", func() {
		Expect(compile("target.where", `object.name.matches("(")`, "true or false", cel.BoolType)).Error().To(MatchError(ContainSubstring("missing closing )")))
	})
})
