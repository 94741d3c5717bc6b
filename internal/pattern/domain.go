package pattern

import "strings"

// Under reports whether a name, such as a label's key or an API group, lies under a domain or one of its subdomains.
// It compares whole DNS labels, and only before a slash.
func Under(domain, name string) bool {
	prefix, _, _ := strings.Cut(strings.ToLower(name), "/")
	return strings.HasSuffix("."+prefix, "."+domain)
}

// OfKubernetes reports whether a name lies under one of Kubernetes' own domains.
func OfKubernetes(name string) bool { return Under("kubernetes.io", name) || Under("k8s.io", name) }
