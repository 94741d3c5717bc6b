package target

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"
	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// costLimit is the API server's own limit for one validation rule.
const costLimit = 1_000_000

// expression is a compiled target.where or target.dueAt.
type expression struct {
	field, text string
	program     *program
	// full is true when it reads beyond metadata, and values when, on a Secret, it could read a value.
	full, values bool
}

// compile takes the types that the expression may give, and those in words.
func compile(field, text, want string, gives ...*cel.Type) (*expression, error) {
	env, err := cel.NewEnv(
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true),
		ext.Strings(),
	)
	if err != nil {
		return nil, fmt.Errorf("preparing CEL: %w", err)
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "%s does not compile at %d:%d (line:column): %s",
			field, first.Location.Line(), first.Location.Column()+1, first.Message)
	}
	if output := checked.OutputType(); !slices.ContainsFunc(append(gives, cel.DynType), output.IsExactType) {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "%s must give %s, but gives %s", field, want, output)
	}
	if err := checkGrowth(field, checked); err != nil {
		return nil, err
	}
	program, err := newProgram(env, checked)
	if err != nil {
		return nil, kube.Failf(v1alpha1.ReasonInvalidSpec, "%s does not compile: %v", field, err)
	}
	e := &expression{field: field, text: text, program: program}
	e.full, e.values = reads(checked)
	e.values = e.values || readsCopy(checked)
	return e, nil
}

func nodes(checked *cel.Ast, kind ast.ExprKind) []ast.NavigableExpr {
	return ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(kind))
}

// checkGrowth refuses what could build a huge value in one call, since CEL charges for a call only after it.
func checkGrowth(field string, checked *cel.Ast) error {
	const maxAdditions = 8 // Each can double a list.
	additions := 0
	for _, e := range nodes(checked, ast.CallKind) {
		switch name := e.AsCall().FunctionName(); name {
		case "replace", "join", "format":
			return kube.Failf(v1alpha1.ReasonInvalidSpec, "%s may not use %s(); matches() or contains() may serve", field, name)
		case operators.Add:
			additions++
		}
	}
	if additions > maxAdditions {
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "%s may use +, map() and filter() at most %d times in all", field, maxAdditions)
	}
	return nil
}

// reads says how far into the object an expression can see. What is not plainly one field of it could be any.
func reads(checked *cel.Ast) (beyondMetadata, values bool) {
	for _, e := range nodes(checked, ast.IdentKind) {
		if strings.TrimPrefix(e.AsIdent(), ".") != "object" {
			continue
		}
		field, selected := fieldOf(e)
		beyondMetadata = beyondMetadata || field != "metadata"
		values = values || field == "" || field == "stringData" || (field == "data" && !asksForKeys(selected))
	}
	return beyondMetadata, values
}

// copies are the annotations in which kubectl and Rancher keep a whole object, and so a Secret's values.
var copies = []string{corev1.LastAppliedConfigAnnotation, "objectset.rio.cattle.io/applied"}

// readsCopy reports whether an expression names one of those other than to ask whether it is there.
func readsCopy(checked *cel.Ast) bool {
	return slices.ContainsFunc(nodes(checked, ast.LiteralKind), func(e ast.NavigableExpr) bool {
		name, _ := e.AsLiteral().Value().(string)
		parent, ok := e.Parent()
		return slices.Contains(copies, name) && ok && parent.Kind() == ast.CallKind &&
			(parent.AsCall().FunctionName() == operators.Index || parent.AsCall().FunctionName() == operators.OptIndex)
	})
}

// hideCopies makes an expression fail that comes to one of those by a computed name.
func hideCopies(secret map[string]any) {
	metadata, _ := secret["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	for _, name := range copies {
		if _, there := annotations[name]; there {
			annotations[name] = types.NewErr("the annotation holds the Secret's values")
		}
	}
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

func (e *expression) checkSecret() error {
	if e != nil && e.values {
		return kube.Failf(v1alpha1.ReasonInvalidSpec, "%s cannot see a Secret's values, in data or in a last-applied annotation; "+
			"it may read object.metadata, object.type and object.immutable, and ask "+
			`has(object.data), has(object.data.KEY), "KEY" in object.data and size(object.data)`, e.field)
	}
	return nil
}

// describe gives CEL's error. On a Secret that can quote an annotation, so it may only repeat the expression's words.
func (e *expression) describe(r kube.Resource, err error) string {
	key, missing := strings.CutPrefix(err.Error(), "no such key: ")
	if !r.Is(kube.Secrets) || (missing && strings.Contains(e.text, key)) {
		return err.Error()
	}
	return "the error is withheld, as it can quote the Secret"
}
