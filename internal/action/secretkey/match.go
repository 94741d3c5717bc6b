package secretkey

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/words"
)

// requiredKeys are the keys without which a Secret of a built-in type is refused by the server, refilled by a
// controller, or useless. A basic-auth Secret needs either of its two.
var requiredKeys = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:                 {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeDockercfg:           {corev1.DockerConfigKey},
	corev1.SecretTypeDockerConfigJson:    {corev1.DockerConfigJsonKey},
	corev1.SecretTypeSSHAuth:             {corev1.SSHAuthPrivateKey},
	corev1.SecretTypeBasicAuth:           {corev1.BasicAuthUsernameKey, corev1.BasicAuthPasswordKey},
	corev1.SecretTypeServiceAccountToken: {corev1.ServiceAccountTokenKey, corev1.ServiceAccountRootCAKey, corev1.ServiceAccountNamespaceKey},
	corev1.SecretTypeBootstrapToken:      {"token-id", "token-secret"},
}

// IsRequired reports whether every Secret of a type needs a key.
func IsRequired(secretType corev1.SecretType, key string) bool {
	return secretType != corev1.SecretTypeBasicAuth && slices.Contains(requiredKeys[secretType], key)
}

// matches sorts a Secret's keys by what is to become of them.
type matches struct {
	taking []kube.SecretKey
	// required are those of taking that the type cannot do without.
	required []string
	// spared match only a pattern and are required; filled match but are not empty.
	spared, filled []string
}

func (p *planner) match(shape *kube.SecretShape) matches {
	var m matches
	var candidates []kube.SecretKey
	for _, key := range shape.Keys {
		switch {
		case !p.sought.Matches(key.Name):
		case p.spec.OnlyIfEmpty && !key.Empty:
			m.filled = append(m.filled, key.Name)
		default:
			candidates = append(candidates, key)
		}
	}
	required := requiredKeys[shape.Type]
	if shape.Type == corev1.SecretTypeBasicAuth &&
		slices.ContainsFunc(shape.DataKeys(), func(name string) bool {
			return slices.Contains(required, name) && !slices.Contains(names(candidates, anywhere), name)
		}) {
		required = nil
	}
	for _, key := range candidates {
		needed := key.InData && slices.Contains(required, key.Name)
		if needed && !p.sought.Names(key.Name) {
			m.spared = append(m.spared, key.Name)
			continue
		}
		m.taking = append(m.taking, key)
		if needed {
			m.required = append(m.required, key.Name)
		}
	}
	if shape.Type == corev1.SecretTypeBasicAuth && len(m.spared) > 0 {
		m.required = nil
	}
	return m
}

func (m matches) kept(shape *kube.SecretShape) string {
	remark := ""
	if len(m.spared) > 0 {
		remark = "kept " + words.List(m.spared) + ", which type " + string(shape.Type) + " requires"
	}
	if len(m.filled) > 0 {
		if remark != "" {
			remark += "; "
		}
		remark += "kept " + words.List(m.filled) + " (not empty)"
	}
	return remark
}

func anywhere(kube.SecretKey) bool    { return true }
func inData(key kube.SecretKey) bool  { return key.InData }
func applied(key kube.SecretKey) bool { return key.Applied }

func names(keys []kube.SecretKey, where func(kube.SecretKey) bool) []string {
	var found []string
	for _, key := range keys {
		if where(key) {
			found = append(found, key.Name)
		}
	}
	return found
}
