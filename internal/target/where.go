package target

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/ext"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// whereCostLimit is the API server's own limit for one validation rule.
const whereCostLimit = 1_000_000

// where is a compiled target.where.
type where struct {
	program cel.Program
	detail  kube.Detail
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
	return &where{program: program, detail: kube.Detail{Body: true, Full: readsBeyondMetadata(checked)}}, nil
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

func readsBeyondMetadata(checked *cel.Ast) bool {
	identifiers := ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind))
	return slices.ContainsFunc(identifiers, func(e ast.NavigableExpr) bool {
		parent, ok := e.Parent()
		return e.AsIdent() == "object" && (!ok || parent.Kind() != ast.SelectKind || parent.AsSelect().FieldName() != "metadata")
	})
}

func (w *where) holds(r kube.Resource, o *kube.Object) (bool, error) {
	object, err := kube.BodyAs[map[string]any](o)
	if err != nil {
		return false, err
	}
	// The items of a list lack these two.
	(*object)["apiVersion"], (*object)["kind"] = r.GroupVersion().String(), r.Kind
	value, _, err := w.program.Eval(map[string]any{"object": *object})
	if err != nil {
		return false, err
	}
	holds, ok := value.Value().(bool)
	if !ok {
		return false, errors.New("it gave " + value.Type().TypeName() + ", not true or false")
	}
	return holds, nil
}
