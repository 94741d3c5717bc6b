package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/finalizers"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
)

// question asks for the controller of a finalizer on the objects of a kind in a namespace.
type question struct {
	finalizer string
	kind      kube.Resource
	namespace string
	// managers are the field managers that set the finalizer.
	managers []string
	entry    finalizers.Entry
}

func newQuestion(r kube.Resource, o *kube.Object, finalizer string) question {
	q := question{finalizer, r, o.Namespace, kube.Managers(o.WritersOf(finalizer)), finalizers.Lookup(r, finalizer)}
	if r.IsNamespace() {
		q.namespace = o.Name
	}
	return q
}

var (
	// tool matches the field managers and reporters that write what a person or a manifest says, and Kubernetes' own.
	tool = regexp.MustCompile(`(?i)^(kubectl.*|oc|helm|k9s|terraform.*|pulumi.*|argocd-(controller|server)|(helm|kustomize)-controller|` +
		`kube-(apiserver|controller-manager|scheduler)|kubelet|garbage-collector-controller|before-first-apply|` + kube.FieldManager + `)$`)
	// anonymous matches the field managers that a scaffold or a client library gives to every program.
	anonymous = regexp.MustCompile(`(?i)^(manager|controller|controller-manager|operator|provider|main|app|server|unknown|kopf|` +
		`go-http-client|okhttp|fabric8.*|openapi-generator|python-requests|node-fetch)$`)
	// controllerWord and helperWord tell a project's controller from its other workloads by name.
	controllerWord = regexp.MustCompile(`operator|controller|manager|provider`)
	helperWord     = regexp.MustCompile(`webhook|admission|injector|cert-controller|dashboard|exporter|metrics|(^|-)ui($|-)`)
	// scaffoldLease is a Lease of kubebuilder, which has only the domain that all of a company's operators share.
	scaffoldLease = regexp.MustCompile(`^[0-9a-f]{8}\.(.+\..+)$`)
)

// isProgram reports whether a field manager's name says which program it is.
func isProgram(manager string) bool {
	return !tool.MatchString(manager) && !anonymous.MatchString(manager)
}

// isUnderDomain compares both ways, as a finalizer's domain can be longer than its API group.
func (q question) isUnderDomain(name string) bool {
	domain := finalizers.Domain(q.finalizer)
	return strings.Contains(name, ".") && strings.Contains(domain, ".") && (pattern.Under(domain, name) || pattern.Under(name, domain))
}

// isCustom reports whether rights on the kind say anything of a controller. Many have rights on ConfigMaps.
func (q question) isCustom() bool { return !kube.BuiltInGroup(q.kind.Group) }

// isKindsOwn reports whether the finalizer comes from the project that defines the kind, and not from one that adds to it.
func (q question) isKindsOwn() bool {
	labels := strings.Split(finalizers.Domain(q.finalizer), ".")
	return q.isCustom() && (len(labels) < 2 || pattern.Under(strings.Join(labels[len(labels)-2:], "."), q.kind.Group) ||
		(len(q.entry.Kinds) > 0 && !pattern.OfKubernetes(q.kind.Group)))
}

// isNamed reports whether a name is that of the controller, as the catalog or a field manager has it. It is asked of every
// account and workload, so the expressions are left for a name that matches.
func (q question) isNamed(name string) bool {
	bare := withoutScaffold(name)
	afterManager := func(m string) bool {
		rest, starts := strings.CutPrefix(name, m)
		stem, ends := strings.CutSuffix(name, m)
		like := name == m || (ends && strings.HasSuffix(stem, "-")) || (starts && strings.HasPrefix(rest, "-") && withoutScaffold(m) == bare)
		return like && isProgram(m)
	}
	known := q.entry.Controllers.Matches(name) || q.entry.Controllers.Matches(bare)
	return (known || slices.ContainsFunc(q.managers, afterManager)) && !helperWord.MatchString(name)
}

// withoutScaffold takes off what kubebuilder and Helm charts add to a program's name.
func withoutScaffold(name string) string {
	if i := strings.LastIndexByte(name, '-'); i >= 0 && slices.Contains(scaffoldWords, name[i+1:]) {
		return withoutScaffold(name[:i])
	}
	return name
}

var scaffoldWords = []string{"controller", "manager", "operator", "leader", "election", "lock"}

// resembles reports whether a name has the first word of the finalizer's domain that is its project's own.
func (q question) resembles(name string) bool {
	for label := range strings.SplitSeq(finalizers.Domain(q.finalizer), ".") {
		if !strings.Contains(label, "finalizer") {
			return len(q.entry.Controllers) == 0 && strings.Contains("-"+name+"-", "-"+label+"-")
		}
	}
	return false
}

// owns reports whether a Lease is the controller's by its name alone.
func (q question) owns(l lease) bool {
	return q.isNamed(l.key.Name) || (strings.Contains(q.finalizer, ".") && pattern.Under(finalizers.Domain(q.finalizer), l.key.Name))
}

// mayOwn reports whether a Lease's name is like the controller's.
func (q question) mayOwn(l lease) bool {
	company := scaffoldLease.FindStringSubmatch(l.key.Name)
	return q.resembles(l.key.Name) || (company != nil && pattern.Under(company[1], q.finalizer))
}

// concerns reports whether a webhook is of the finalizer's project.
func (q question) concerns(w webhook) bool {
	for _, rule := range w.Rules {
		if slices.ContainsFunc(rule.APIGroups, q.isUnderDomain) {
			return true
		}
	}
	return pattern.Under(finalizers.Domain(q.finalizer), w.Name)
}

// certainty says whether a candidate is the controller.
type certainty int

const (
	unrelated certainty = iota
	// able has the rights and no other tie. It keeps a verdict from being NotFound only if nothing shows that the
	// controller was something else.
	able
	// possible has rights that name the kind, and is not seen to be its controller.
	possible
	certain
)

// candidate is a workload, or an account that has none, with its ties to the finalizer.
type candidate struct {
	workload
	access    access
	certainty certainty
	// score ranks those that are certain.
	score int
	// tie is the best reason to take it for the controller.
	tie string
}

// weigh finds a workload's ties to the finalizer.
func (q question) weigh(w workload, s surroundings) candidate {
	a := q.access(s.rights.of(w.account))
	c := candidate{workload: w, access: a}
	tie := func(holds bool, score int, text string) {
		if holds && c.tie == "" {
			c.certainty, c.tie = certain, text
		}
		if holds {
			c.score += score
		}
	}
	holds := func(is func(lease) bool) bool {
		return slices.ContainsFunc(s.leases, func(l lease) bool { return l.isHeldBy(w.ref.Name) && is(l) })
	}
	helper := helperWord.MatchString(w.ref.Name)
	namesKind := a.kindRole != ""
	named := !helper && slices.ContainsFunc(append([]string{w.ref.Name, w.account.Name}, w.programs...), q.isNamed)
	hinted := q.resembles(w.ref.Name) || holds(q.mayOwn) || slices.ContainsFunc(s.services, w.isBehind)
	likeController := controllerWord.MatchString(w.ref.Name) && w.account.Namespace != "kube-system"

	tie(named, 10, "it has the controller's name")
	tie(namesKind && a.watches && q.isKindsOwn(), 4, a.kindRole+" lets its account watch and update "+q.kind.Resource)
	tie(holds(q.owns), 3, "it holds the controller's Lease")
	tie(a.domain && a.updates && !q.isKindsOwn(), 2, "its account has rights under "+finalizers.Domain(q.finalizer))
	tie(hinted && !helper && !a.foreign() && (a.updates || likeController), 1, "its name, Lease or webhook is like the finalizer's")
	switch {
	case c.certainty == certain && a.updates && a.writesStatus:
		c.score += 3
	case c.certainty == certain && a.updates:
		c.score += 2
	case c.certainty == certain, !a.updates:
	case namesKind:
		c.certainty = possible
	case a.everything && !finalizers.IsKnownController(w.ref.Name), a.watches && !a.foreign() && !slices.ContainsFunc(q.managers, isProgram):
		c.certainty = able
	}
	return c
}

// weighAccount is weigh for an account alone.
func (q question) weighAccount(account types.NamespacedName, s surroundings) candidate {
	return q.weigh(workload{account: account}, s)
}
