package finalizers

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// Path is a field in kubectl's JSONPath, without the braces.
type Path string

func (p Path) compile() (*jsonpath.JSONPath, error) {
	path := jsonpath.New("").AllowMissingKeys(true)
	if !strings.HasPrefix(string(p), ".") || path.Parse("{"+string(p)+"}") != nil {
		return nil, fmt.Errorf("%q is not a JSONPath such as .spec.name", string(p))
	}
	return path, nil
}

// Document is an object of any kind, decoded once for all the paths that are looked up in it.
type Document map[string]any

// Decode returns nil for what is not a JSON object.
func Decode(body []byte) (object Document) {
	if json.Unmarshal(body, &object) != nil {
		return nil
	}
	return object
}

// In returns the strings, numbers and booleans that an object has at this path.
func (p Path) In(object Document) []string {
	path, err := p.compile()
	if err != nil {
		return nil
	}
	results, _ := path.FindResults(object) // An object of another shape does not have the field.
	var values []string
	for _, result := range results {
		for _, value := range result {
			switch scalar := value.Interface(); scalar.(type) {
			case string, bool, float64:
				if scalar != "" {
					values = append(values, fmt.Sprint(scalar))
				}
			}
		}
	}
	return values
}

// String is the path as a message has it.
func (p Path) String() string {
	return strings.NewReplacer(".metadata.annotations.", "annotation ", `\`, "", ".spec.", "spec.").Replace(string(p))
}
