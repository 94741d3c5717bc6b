package usage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// customResource is an object of a kind whose schema is not known.
type customResource struct {
	Metadata struct {
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec any `json:"spec"`
}

// custom takes each string in the spec that could be a name, plain or as NAMESPACE/NAME, for a reference to any kind.
func (r *references) custom(c *customResource) {
	seen := map[string]bool{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(path+"."+key, v[key])
			}
		case []any:
			for i, item := range v {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		case string:
			name := strings.TrimPrefix(v, c.Metadata.Namespace+"/")
			if !seen[name] && len(validation.IsDNS1123Subdomain(name)) == 0 {
				seen[name] = true
				r.add(reference{name: name, how: path})
			}
		}
	}
	walk("spec", c.Spec)
}
