package field

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

var protect = kube.Field{Type: kube.LabelField, Name: v1alpha1.ProtectLabel}

// matcher is what a spec asks to be taken off.
type matcher struct {
	byType map[kube.FieldType]pattern.Set
	owners []v1alpha1.OwnerPattern
}

func newMatcher(spec v1alpha1.FieldRemovalSpec) matcher {
	return matcher{owners: spec.OwnerReferences, byType: map[kube.FieldType]pattern.Set{
		kube.LabelField: spec.Labels, kube.AnnotationField: spec.Annotations, kube.TaintField: spec.Taints,
		kube.KeyField: spec.ConfigMapKeys, kube.ManagerField: spec.FieldManagers,
	}}
}

// sought spells the spec's entries as status spells fields.
func (m matcher) sought() []string {
	var all []string
	for t, set := range m.byType {
		for _, name := range set {
			all = append(all, kube.Field{Type: t, Name: name}.String())
		}
	}
	for _, owner := range m.owners {
		all = append(all, kube.Field{Type: kube.OwnerField, Name: cmp.Or(owner.Kind, "*") + "/" + cmp.Or(owner.Name, "*")}.String())
	}
	slices.Sort(all)
	return all
}

// match returns, each once, the fields that are to go and those that a pattern spares. Gone has the owners that were
// seen to be gone.
func (m matcher) match(fields []kube.Field, gone []types.UID) (taking, spared []kube.Field) {
	seen := sets.New[kube.Field]()
	for _, f := range fields {
		set, again := m.byType[f.Type], seen.Has(f)
		switch seen.Insert(f); {
		case again:
		case f.Type == kube.OwnerField:
			if m.matchesOwner(f, slices.Contains(gone, f.UID)) {
				taking = append(taking, f)
			}
		case !set.Matches(f.Name):
		case f == protect || (pattern.OfKubernetes(f.Name) && !set.Names(f.Name)):
			spared = append(spared, f)
		default:
			taking = append(taking, f)
		}
	}
	return taking, spared
}

func (m matcher) matchesOwner(f kube.Field, gone bool) bool {
	kind, name, _ := strings.Cut(f.Name, "/")
	return slices.ContainsFunc(m.owners, func(p v1alpha1.OwnerPattern) bool {
		return (gone || !p.Missing) && pattern.Set{cmp.Or(p.Kind, "*")}.Matches(kind) && pattern.Set{cmp.Or(p.Name, "*")}.Matches(name)
	})
}

func keptRemark(o *kube.Object, spared []kube.Field) string {
	var remarks []string
	if others := slices.DeleteFunc(slices.Clone(spared), func(f kube.Field) bool { return f == protect }); len(others) > 0 {
		remarks = append(remarks, "kept "+words.List(spell(o, others))+": a name under kubernetes.io or k8s.io goes only when named exactly")
	}
	if slices.Contains(spared, protect) {
		remarks = append(remarks, "kept "+protect.String()+", which Excise never removes")
	}
	return strings.Join(remarks, "; ")
}
