package target

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// predicate is the part of a target that is judged while an object is decoded. Either expression may be nil.
type predicate struct{ where, dueAt *expression }

// compilePredicate returns nil for a target without expressions.
func compilePredicate(spec v1alpha1.Selection) (p *predicate, err error) {
	if spec.Where == "" && spec.DueAt == "" {
		return nil, nil
	}
	p = &predicate{}
	if spec.Where != "" {
		p.where, err = compile("target.where", spec.Where, "true or false", cel.BoolType)
	}
	if spec.DueAt != "" && err == nil {
		p.dueAt, err = compile("target.dueAt", spec.DueAt, "a timestamp, a string or no value", cel.TimestampType, cel.StringType,
			cel.OptionalType(cel.TimestampType), cel.OptionalType(cel.StringType), cel.OptionalType(cel.DynType))
	}
	return p, err
}

func (p *predicate) detail() kube.Detail {
	if p == nil {
		return kube.Detail{}
	}
	return kube.Detail{Full: (p.where != nil && p.where.full) || (p.dueAt != nil && p.dueAt.full), Predicate: p}
}

func (p *predicate) String() string {
	var texts [2]string
	for i, e := range []*expression{p.where, p.dueAt} {
		if e != nil {
			texts[i] = e.text
		}
	}
	return fmt.Sprintf("%q", texts)
}

var (
	selected   = &kube.Verdict{}
	whereFalse = &kube.Verdict{Excluded: "target.where is false for it"}
	neverDue   = &kube.Verdict{Excluded: "target.dueAt gives no time for it"}
)

func failed(field, why string) *kube.Verdict {
	return &kube.Verdict{Excluded: field + " failed on it: " + why, Warning: failures[field]}
}

// Evaluate implements kube.Predicate.
func (p *predicate) Evaluate(r kube.Resource, body []byte) *kube.Verdict {
	var object map[string]any
	if json.Unmarshal(body, &object) != nil || object == nil {
		return failed(cmp.Or(p.where, p.dueAt).field, "it could not be decoded")
	}
	// The items of a list lack these two.
	object["apiVersion"], object["kind"] = r.GroupVersion().String(), r.Kind
	if r.Is(kube.Secrets) {
		hideCopies(object)
	}
	variables := map[string]any{"object": object}
	if e := p.where; e != nil {
		switch value, err := e.program.eval(variables); {
		case err != nil:
			return failed(e.field, e.describe(r, err))
		case value == types.False:
			return whereFalse
		case value != types.True:
			return failed(e.field, "it gave "+value.Type().TypeName()+", not true or false")
		}
	}
	e := p.dueAt
	if e == nil {
		return selected
	}
	value, err := e.program.eval(variables)
	if err != nil {
		return failed(e.field, e.describe(r, err))
	}
	switch at, err := dueTime(value, (&unstructured.Unstructured{Object: object}).GetCreationTimestamp()); {
	case err != nil:
		return failed(e.field, err.Error())
	case at.IsZero():
		return neverDue
	default:
		return &kube.Verdict{DueAt: at}
	}
}

// dueTime reads what target.dueAt gave. The time is zero for an object that is never due.
func dueTime(value ref.Val, created metav1.Time) (time.Time, error) {
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			return dueTime(value.GetValue(), created)
		}
	case types.Null:
	case types.Timestamp:
		return checkDue(value.Time)
	case types.String:
		return parseDue(string(value), created.Time)
	default:
		return time.Time{}, errors.New("it gave " + value.Type().TypeName() + ", not a timestamp or a string")
	}
	return time.Time{}, nil
}
