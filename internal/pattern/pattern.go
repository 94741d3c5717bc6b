// Package pattern matches finalizers and keys against exact names and patterns with *.
package pattern

import (
	"slices"
	"strings"
)

// Set is a list of exact names and patterns. In a pattern * stands for any text, slashes included, which is
// why path.Match does not serve.
type Set []string

// Names reports whether the set has exactly this name.
func (s Set) Names(name string) bool {
	return slices.Contains(s, name)
}

// Matches reports whether any name or pattern of the set matches.
func (s Set) Matches(name string) bool {
	return slices.ContainsFunc(s, func(pattern string) bool { return match(pattern, name) })
}

func match(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return prefix == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		part, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Under reports whether a name, such as a label's key or an API group, lies under a domain or one of its subdomains.
// It compares whole DNS labels, and only before a slash.
func Under(domain, name string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(name), "/")
	return strings.HasSuffix("."+prefix, "."+domain)
}

// OfKubernetes reports whether a name lies under one of Kubernetes' own domains.
func OfKubernetes(name string) bool { return Under("kubernetes.io", name) || Under("k8s.io", name) }
