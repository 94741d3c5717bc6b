package leftovers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/pattern"
	"excise.dev/excise/internal/words"
)

// role is a Role or a ClusterRole, with its bindings.
type role struct {
	object   *kube.Object
	rules    []rbacv1.PolicyRule
	bindings []binding
	// fixed is true if Kubernetes writes its rules: it is a default role, or gathers the rules of others.
	fixed bool
}

type binding struct {
	object   *kube.Object
	subjects []rbacv1.Subject
}

// rights is the part of RBAC that is a domain's.
type rights struct {
	domain     string
	standingOf func(types.NamespacedName) standing
	// complete is false if there may be bindings that were not seen.
	complete bool

	found map[*kube.Object]judgement
	// leases are those that the operator's roles name.
	leases map[types.NamespacedName]bool
	// accounts are those that a controller of the domain runs as, or did.
	accounts map[types.NamespacedName]bool
}

type judgement struct {
	role Role
	kept string
}

// roles also has one without an object for each role that is bound and does not exist.
func (c *cluster) roles() map[types.NamespacedName]*role {
	roles := map[types.NamespacedName]*role{}
	at := func(key types.NamespacedName) *role {
		roles[key] = cmp.Or(roles[key], &role{})
		return roles[key]
	}
	for _, item := range c.Items {
		o, b := item.Object, c.bodies[item.Object]
		switch {
		case b == nil || item.Resource.Group != rbacv1.GroupName:
		case b.RoleRef.Name == "":
			r := at(o.Key())
			r.object, r.rules, r.fixed = o, b.Rules, b.AggregationRule != nil || o.Labels["kubernetes.io/bootstrapping"] != ""
		default:
			key := kube.RoleOf(b.RoleRef, o.Namespace)
			at(key).bindings = append(at(key).bindings, binding{o, b.Subjects})
		}
	}
	return roles
}

func (c *cluster) rightsOf(domain string, standingOf func(types.NamespacedName) standing) *rights {
	x := &rights{
		domain: domain, standingOf: standingOf, complete: !c.missed(kube.RoleBindings, kube.ClusterRoleBindings),
		found: map[*kube.Object]judgement{}, leases: map[types.NamespacedName]bool{}, accounts: map[types.NamespacedName]bool{},
	}
	roles := c.roles()
	for _, r := range roles {
		x.addAccounts(r)
	}
	for _, r := range roles {
		if !r.fixed && slices.ContainsFunc(r.groups(), x.isDomains) {
			x.addRole(r)
		}
	}
	for _, r := range roles {
		x.addRestOfDeparted(r)
	}
	return x
}

func (x *rights) isDomains(group string) bool { return pattern.Under(x.domain, group) }

func (r *role) groups() (groups []string) {
	for _, rule := range r.rules {
		groups = append(groups, rule.APIGroups...)
		if len(rule.NonResourceURLs) > 0 {
			groups = append(groups, "")
		}
	}
	return groups
}

// controllerName matches what projects call their controller's account.
var controllerName = regexp.MustCompile(`operator|controller|manager`)

// addAccounts notes who has a controller's role. A role's name alone is too little: a team's pipeline can have such a one.
func (x *rights) addAccounts(r *role) {
	if r.fixed || len(otherDomains(x.domain, r.groups())) > 0 {
		return
	}
	for _, b := range r.bindings {
		for _, subject := range b.subjects {
			account, is := b.account(subject)
			if is && (x.writesStatus(r) || (x.isControllers(r) && controllerName.MatchString(account.Name))) {
				x.accounts[account] = true
			}
		}
	}
}

// addRole judges a role that has rules on the domain's kinds.
func (x *rights) addRole(r *role) {
	if kept := x.whyKept(r); kept != "" {
		x.found[r.object] = judgement{Rules, kept}
	} else {
		x.take(r)
	}
}

func (x *rights) take(r *role) {
	x.found[r.object] = judgement{role: Rules}
	for _, b := range r.bindings {
		x.found[b.object] = judgement{role: Binding}
	}
	for _, rule := range r.rules {
		for _, name := range rule.ResourceNames {
			if slices.Contains(rule.Resources, kube.Leases.Resource) && slices.Contains(rule.Verbs, "update") {
				x.leases[types.NamespacedName{Namespace: r.object.Namespace, Name: name}] = true
			}
		}
	}
}

// whyKept lets a role go if it grants nothing else, or if nobody is left who could need what else it grants.
func (x *rights) whyKept(r *role) string {
	groups := r.groups()
	switch others := otherDomains(x.domain, groups); {
	case len(others) > 0:
		return "it also has rules for " + words.List(others)
	case !slices.ContainsFunc(groups, func(group string) bool { return !x.isDomains(group) }):
		return ""
	case !x.complete:
		return "it grants other rights too, and not all bindings could be listed"
	case r.isGathered():
		return "it adds other rights too to a role such as edit"
	case len(r.bindings) == 0 && !x.isControllers(r):
		return "it grants other rights too, and does not look like a controller's"
	}
	for _, b := range r.bindings {
		for _, subject := range b.subjects {
			account, is := b.account(subject)
			if !is {
				return "it grants other rights too, to " + subject.Kind + " " + subject.Name
			}
			// An idle account can still be that of a pipeline outside the cluster.
			if s := x.standingOf(account); s == inUse || (s == idle && !x.accounts[account]) {
				return "it grants other rights too, to ServiceAccount " + account.String()
			}
		}
	}
	return ""
}

func (r *role) isGathered() bool {
	for key := range r.object.Labels {
		if strings.Contains(key, "aggregate-to") {
			return true
		}
	}
	return false
}

// writable returns the domain's resources that a role may change.
func (x *rights) writable(r *role) (resources []string) {
	writes := func(verb string) bool { return verb == "update" || verb == "patch" || verb == rbacv1.VerbAll }
	for _, rule := range r.rules {
		if slices.ContainsFunc(rule.Verbs, writes) && slices.ContainsFunc(rule.APIGroups, x.isDomains) {
			resources = append(resources, rule.Resources...)
		}
	}
	return resources
}

func (x *rights) writesStatus(r *role) bool {
	return slices.ContainsFunc(x.writable(r), func(resource string) bool {
		return strings.HasSuffix(resource, "/status") || strings.HasSuffix(resource, "/finalizers")
	})
}

// isControllers reports whether a role writes the status of the domain's kinds, or writes them and is named after it.
func (x *rights) isControllers(r *role) bool {
	return x.writesStatus(r) || (len(x.writable(r)) > 0 && x.resembles(r.object.Name))
}

func (x *rights) resembles(name string) bool {
	word, _, _ := strings.Cut(x.domain, ".")
	return strings.Contains("-"+strings.NewReplacer(":", "-", ".", "-").Replace(name)+"-", "-"+word+"-")
}

// addRestOfDeparted finds what else the operator's deleted accounts were given, such as cluster-admin or a role for
// leader election. Whoever makes an account of that name again would get it.
func (x *rights) addRestOfDeparted(r *role) {
	theirs := slices.DeleteFunc(slices.Clone(r.bindings), func(b binding) bool {
		return len(b.subjects) == 0 || slices.ContainsFunc(b.subjects, func(subject rbacv1.Subject) bool {
			account, is := b.account(subject)
			return !is || !x.accounts[account] || x.standingOf(account) != gone
		})
	})
	for _, b := range theirs {
		x.found[b.object] = judgement{role: Binding}
	}
	if r.object == nil || r.fixed || !x.complete || len(theirs) == 0 || len(theirs) < len(r.bindings) {
		return
	}
	// A role that was made for everyone to use has a name of its own.
	project, _, _ := strings.Cut(theirs[0].subjects[0].Name, "-")
	named := x.resembles(r.object.Name) || strings.HasPrefix(r.object.Name, project+"-")
	if named && !r.isGathered() && len(otherDomains(x.domain, r.groups())) == 0 {
		x.take(r)
	}
}

func (b binding) account(subject rbacv1.Subject) (types.NamespacedName, bool) {
	key := types.NamespacedName{Namespace: cmp.Or(subject.Namespace, b.object.Namespace), Name: subject.Name}
	return key, subject.Kind == rbacv1.ServiceAccountKind
}
