package kube

import (
	"encoding/base64"
	"encoding/json"
	"errors"
)

// errUnreadable stands in for the parser's own errors, which can quote the annotation.
var errUnreadable = errors.New("the last-applied annotation is not a JSON manifest")

var sections = []string{"data", "stringData"}

// lastApplied is the copy of an object that client-side kubectl apply keeps in an annotation.
// All but the keys that are cut keeps its value.
type lastApplied struct {
	fields   map[string]json.RawMessage
	sections map[string]map[string]json.RawMessage
}

func parseLastApplied(annotation string) (*lastApplied, error) {
	m := &lastApplied{sections: map[string]map[string]json.RawMessage{}}
	if json.Unmarshal([]byte(annotation), &m.fields) != nil || m.fields == nil {
		return nil, errUnreadable
	}
	for _, name := range sections {
		raw, ok := m.fields[name]
		if !ok {
			continue
		}
		var section map[string]json.RawMessage
		if json.Unmarshal(raw, &section) != nil {
			return nil, errUnreadable
		}
		m.sections[name] = section
	}
	return m, nil
}

// Values returns each key with its plain values: one from data, one from stringData, or both.
func (m *lastApplied) Values() map[string][][]byte {
	values := map[string][][]byte{}
	for _, name := range sections {
		for key, raw := range m.sections[name] {
			var text string
			_ = json.Unmarshal(raw, &text) // What is not a string was never a value of the Secret.
			value := []byte(text)
			if name == "data" {
				if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
					value = decoded
				}
			}
			values[key] = append(values[key], value)
		}
	}
	return values
}

// Cut takes the keys out and returns the annotation. An emptied section stays, because kubectl treats a section
// that was applied before differently from one that never was.
func (m *lastApplied) Cut(keys []string) (string, error) {
	for name, section := range m.sections {
		for _, key := range keys {
			delete(section, key)
		}
		raw, err := json.Marshal(section)
		if err != nil {
			return "", errUnreadable
		}
		m.fields[name] = raw
	}
	annotation, err := json.Marshal(m.fields)
	if err != nil {
		return "", errUnreadable
	}
	return string(annotation) + "\n", nil
}
