package target

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// searchLimit bounds the steps of all the searches in one evaluation, which is under a second. It is above what CEL's
// own cost limit lets pass for a pattern without counted repetition.
const searchLimit = 64 << 20

// program is a CEL program whose searches are charged before they run. CEL charges a call only afterwards, and a
// pattern by its length, though a short one such as [a-z]{1000} is a long program.
type program struct {
	mu      sync.Mutex
	inner   cel.Program
	left    int
	library map[string]functions.FunctionOp
}

func newProgram(env *cel.Env, checked *cel.Ast) (p *program, err error) {
	p = &program{library: map[string]functions.FunctionOp{}}
	for _, name := range []string{"indexOf", "lastIndexOf"} {
		bindings, err := env.Functions()[name].Bindings()
		if err != nil {
			return nil, err
		}
		p.library[name] = bindings[slices.IndexFunc(bindings, func(o *functions.Overload) bool { return o.Operator == name })].Function
	}
	p.inner, err = env.Program(checked, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(p.meter))
	return p, err
}

func (p *program) eval(variables map[string]any) (ref.Val, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.left = searchLimit
	value, _, err := p.inner.Eval(variables)
	return value, err
}

// charge ends the evaluation as CEL's own limit does, so that no || or exists() can pass over it.
func (p *program) charge(steps int) {
	p.left -= steps
	if p.left < 0 {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "a search would exceed the cost limit"})
	}
}

func (p *program) meter(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || (call.Function() != "matches" && p.library[call.Function()] == nil) {
		return step, nil
	}
	search := func(text, sought string, args []ref.Val) ref.Val {
		p.charge(len(text) + strings.Count(text, sought[:min(len(sought), 1)])*len(sought))
		return p.library[call.Function()](args...)
	}
	if call.Function() == "matches" {
		var (
			fixed     *regexp.Regexp
			fixedSize int
		)
		if constant, ok := call.Args()[1].(interpreter.InterpretableConst); ok {
			var err error
			text, _ := constant.Value().Value().(string)
			if fixed, fixedSize, err = compilePattern(text); err != nil {
				return nil, err
			}
		}
		search = func(text, sought string, _ []ref.Val) ref.Val {
			compiled, size := fixed, fixedSize
			if compiled == nil {
				var err error
				p.charge(len(sought) * compileSteps)
				if compiled, size, err = compilePattern(sought); err != nil {
					return types.WrapErr(err)
				}
			}
			p.charge(size * (len(text) + compileSteps))
			return types.Bool(compiled.MatchString(text))
		}
	}
	// Under its own name, CEL's optimizer would replace the call again.
	return interpreter.NewCall(call.ID(), "metered "+call.Function(), "", call.Args(), func(args ...ref.Val) ref.Val {
		text, isText := args[0].(types.String)
		sought, isSought := args[1].(types.String)
		if !isText || !isSought {
			return types.NoSuchOverloadErr()
		}
		return search(string(text), string(sought), args)
	}), nil
}

// compileSteps is about what one byte or instruction of a pattern costs to compile.
const compileSteps = 32

// compilePattern also returns the number of instructions, each of which a match may run for each byte.
func compilePattern(pattern string) (*regexp.Regexp, int, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, 0, err
	}
	instructions, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, 0, err
	}
	compiled, err := regexp.Compile(pattern)
	return compiled, len(instructions.Inst), err
}
