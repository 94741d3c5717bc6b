package target

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/ext"
	"k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// whereCostLimit is the API server's own limit for one validation rule.
const whereCostLimit = 1_000_000

// where is a compiled target.where.
type where struct {
	expression string
	program    cel.Program
	// full is true when it reads beyond metadata, and values when, on a Secret, it could read a value.
	full, values bool
}

func compileWhere(expression string) (*where, error) {
	env, err := cel.NewEnv(
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		ext.Strings(),
	)
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	checked, issues := env.Compile(expression)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where does not compile at %d:%d (line:column): %s",
			first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if output := checked.OutputType(); !output.IsExactType(cel.BoolType) && !output.IsExactType(cel.DynType) {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where must give true or false, but gives %s", output)
	}
	if err := checkGrowth(checked); err != nil {
		return nil, err
	}
	program, err := env.Program(checked, cel.CostLimit(whereCostLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where does not compile: %v", err)
	}
	w := &where{expression: expression, program: program}
	w.full, w.values = reads(checked)
	return w, nil
}

// checkGrowth refuses what could build a huge value in one call, since CEL charges for a call only after it.
func checkGrowth(checked *cel.Ast) error {
	const maxAdditions = 8 // Each can double a list.
	additions := 0
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.CallKind)) {
		switch name := e.AsCall().FunctionName(); name {
		case "replace", "join", "format":
			return kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where may not use %s(); matches() or contains() may serve", name)
		case operators.Add:
			if additions++; additions > maxAdditions {
				return kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where may use +, map() and filter() at most %d times in all", maxAdditions)
			}
		}
	}
	return nil
}

// reads says how far into the object an expression can see. What is not plainly one field of it could be any.
func reads(checked *cel.Ast) (beyondMetadata, values bool) {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		if strings.TrimPrefix(e.AsIdent(), ".") != "object" {
			continue
		}
		field, selected := fieldOf(e)
		beyondMetadata = beyondMetadata || field != "metadata"
		values = values || field == "" || field == "stringData" || (field == "data" && !asksForKeys(selected))
	}
	return beyondMetadata, values
}

// fieldOf returns the field that is taken of e, as in e.a, e.?a, e["a"] or e[?"a"], and the expression that takes it.
func fieldOf(e ast.NavigableExpr) (string, ast.NavigableExpr) {
	parent, ok := e.Parent()
	if ok && parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), parent
	}
	if ok && parent.Kind() == ast.CallKind {
		switch call := parent.AsCall(); call.FunctionName() {
		case operators.OptSelect, operators.Index, operators.OptIndex:
			if key := call.Args()[1]; key.Kind() == ast.LiteralKind {
				name, _ := key.AsLiteral().Value().(string)
				return name, parent
			}
		}
	}
	return "", nil
}

// asksForKeys reports whether data stands in has(data), has(data.a), "a" in data or size(data).
func asksForKeys(data ast.NavigableExpr) bool {
	isTest := func(e ast.NavigableExpr) bool { return e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() }
	parent, ok := data.Parent()
	if !ok || isTest(data) || isTest(parent) || parent.Kind() != ast.CallKind {
		return isTest(data) || (ok && isTest(parent))
	}
	call := parent.AsCall()
	return call.FunctionName() == "size" || (call.FunctionName() == operators.In && call.Args()[1].ID() == data.ID())
}

func (w *where) checkSecret() error {
	if w.values {
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "target.where cannot see a Secret's values; it may read object.metadata, object.type and "+
			`object.immutable, and ask has(object.data), has(object.data.KEY), "KEY" in object.data and size(object.data)`)
	}
	return nil
}

func (w *where) String() string { return w.expression }

var (
	whereTrue  = &kube.Verdict{}
	whereFalse = &kube.Verdict{Excluded: "target.where is false for it"}
)

// Evaluate implements kube.Predicate.
func (w *where) Evaluate(r kube.Resource, body []byte) *kube.Verdict {
	failed := func(why string) *kube.Verdict {
		return &kube.Verdict{Excluded: "target.where failed on it: " + why, Failed: true}
	}
	var object map[string]any
	if json.Unmarshal(body, &object) != nil || object == nil {
		return failed("it could not be decoded")
	}
	// The items of a list lack these two.
	object["apiVersion"], object["kind"] = r.GroupVersion().String(), r.Kind
	value, _, err := w.program.Eval(map[string]any{"object": object})
	if err != nil {
		return failed(w.describe(r, err))
	}
	switch value.Value() {
	case true:
		return whereTrue
	case false:
		return whereFalse
	default:
		return failed("it gave " + value.Type().TypeName() + ", not true or false")
	}
}

// describe gives CEL's error. On a Secret that can quote an annotation, so it may only repeat the expression's words.
func (w *where) describe(r kube.Resource, err error) string {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	if !r.Is(kube.Secrets) || (missing && strings.Contains(w.expression, key)) {
		return err.Error()
	}
	return "the error is withheld, as it can quote the Secret"
}
