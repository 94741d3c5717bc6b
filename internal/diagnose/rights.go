package diagnose

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/internal/kube"
)

const accountGroup = "system:serviceaccounts"

// role is a Role or, without a namespace, a ClusterRole.
type role struct {
	key   types.NamespacedName
	rules []rbacv1.PolicyRule
}

// binding is a RoleBinding or, without a namespace, a ClusterRoleBinding.
type binding struct {
	namespace string
	role      types.NamespacedName
	subjects  []rbacv1.Subject
}

// grant is a role that someone has in a namespace or, without one, everywhere.
type grant struct {
	role
	namespace string
}

// rights are the cluster's RBAC, by whom it is for.
type rights struct {
	accounts map[types.NamespacedName][]grant
	// others are users and groups, each under its kind and name.
	others map[string][]grant
	// unbound are the ClusterRoles that nobody has.
	unbound []role
}

func indexRights(roles []role, bindings []binding) rights {
	all := rights{accounts: map[types.NamespacedName][]grant{}, others: map[string][]grant{}}
	byKey, bound := map[types.NamespacedName]role{}, map[types.NamespacedName]bool{}
	for _, r := range roles {
		byKey[r.key] = r
	}
	for _, b := range bindings {
		bound[b.role] = true
		g := grant{byKey[b.role], b.namespace}
		for _, subject := range b.subjects {
			if account, is := kube.AccountOf(subject, b.namespace); is {
				all.accounts[account] = append(all.accounts[account], g)
			} else {
				name := subject.Kind + " " + subject.Name
				all.others[name] = append(all.others[name], g)
			}
		}
	}
	all.unbound = slices.DeleteFunc(slices.Clone(roles), func(r role) bool { return r.key.Namespace != "" || bound[r.key] })
	return all
}

// of returns an account's own grants, and those of its groups.
func (r rights) of(account types.NamespacedName) []grant {
	const group = rbacv1.GroupKind + " "
	return slices.Concat(r.accounts[account],
		r.others[group+accountGroup+":"+account.Namespace], r.others[group+accountGroup], r.others[group+"system:authenticated"])
}

// access is what some grants mean for the objects that a question is about.
type access struct {
	// updates is true if they allow taking the finalizer off, by whatever rule.
	updates bool
	// everything is true if they do so by a rule for all API groups.
	everything bool
	// kindRole is a role, bound anywhere, that names a custom kind's group and allows updates of the kind.
	kindRole string
	// watches and writesStatus are true if such a role goes on to allow what a controller needs.
	watches, writesStatus bool
	// domain is true if a role allows writes in a group under the finalizer's domain, and otherDomain in one that is not.
	domain, otherDomain bool
}

// foreign reports whether the rights are those of another project's controller.
func (a access) foreign() bool { return a.otherDomain && !a.domain && a.kindRole == "" }

func (q question) access(grants []grant) (a access) {
	for _, g := range grants {
		here := g.namespace == "" || g.namespace == q.namespace
		// Projects add their kinds to edit and admin, which are for people. Those of the control plane have no workload.
		telling := g.key.Namespace != "" || (g.key.Name != "edit" && g.key.Name != "admin" && !strings.HasPrefix(g.key.Name, "system:"))
		for _, rule := range g.rules {
			writes, inGroup := covers(rule.Verbs, "update", "patch"), covers(rule.APIGroups, q.kind.Group)
			updates := writes && inGroup && covers(rule.Resources, q.kind.Resource, q.kind.Resource+"/finalize")
			a.updates = a.updates || (updates && here)
			if telling {
				a.everything = a.everything || (updates && here && slices.Contains(rule.APIGroups, "*"))
				a.add(q, g.role, rule)
			}
		}
	}
	return a
}

// add notes what a rule says by the groups that it names.
func (a *access) add(q question, r role, rule rbacv1.PolicyRule) {
	writes, resource := covers(rule.Verbs, "update", "patch"), q.kind.Resource
	for _, group := range rule.APIGroups {
		if group == q.kind.Group && covers(rule.Resources, resource) {
			a.watches = a.watches || covers(rule.Verbs, "watch")
			if writes && q.isCustom() && a.kindRole == "" {
				a.kindRole = r.String()
			}
		}
		if group == q.kind.Group && writes && covers(rule.Resources, resource+"/status", resource+"/finalizers") {
			a.writesStatus = true
		}
		if writes && group != "*" && !kube.BuiltInGroup(group) {
			a.domain, a.otherDomain = a.domain || q.isUnderDomain(group), a.otherDomain || !q.isUnderDomain(group)
		}
	}
}

func (r role) String() string {
	if r.key.Namespace == "" {
		return "ClusterRole " + r.key.Name
	}
	return "Role " + r.key.String()
}
