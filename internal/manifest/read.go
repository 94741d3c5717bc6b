// Package manifest reads removals for a local run, and checks and defaults them with the generated CRDs and the
// API server's own libraries. Only the plugin imports it.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

const (
	// MaxBytes bounds all the input of one run.
	MaxBytes = 8 << 20
	// maxErrors is how many faults are reported before reading stops.
	maxErrors = 20
	// Stdin is the path that stands for standard input.
	Stdin = "-"
)

// Document is a removal that passed every check.
type Document struct {
	// Origin says where it was written: "cleanup.yaml: document 2".
	Origin  string
	Removal v1alpha1.Removal
}

type reader struct {
	stdin     io.Reader
	namespace string
	room      int64
	documents []Document
	origins   map[string]string
	errs      []error
}

// Read returns the removals in files, in folders' .yaml, .yml and .json files, and in standard input. A removal that
// names no namespace gets this one. Any fault fails the whole, with an error for each, joined.
func Read(paths []string, stdin io.Reader, namespace string) ([]Document, error) {
	r := &reader{stdin: stdin, namespace: namespace, room: MaxBytes, origins: map[string]string{}}
	for _, path := range paths {
		files, err := expand(path)
		if err != nil {
			r.errs = append(r.errs, err)
		}
		for _, file := range files {
			r.readFile(file)
		}
	}
	if len(r.errs) > maxErrors {
		r.errs = append(r.errs[:maxErrors], errors.New("there are more faults"))
	}
	if len(r.errs) > 0 {
		return nil, errors.Join(r.errs...)
	}
	return r.documents, nil
}

func expand(path string) (files []string, err error) {
	if info, _ := os.Stat(path); path == Stdin || info == nil || !info.IsDir() { // Opening it will say what is wrong.
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: the folder has no .yaml, .yml or .json file", path)
	}
	return files, err
}

func (r *reader) fail(origin string, errs ...error) {
	for _, err := range errs {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", origin, err))
	}
}

func (r *reader) readFile(name string) {
	if r.room < 0 {
		return
	}
	source := r.stdin
	if name == Stdin {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			r.errs = append(r.errs, err)
			return
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, r.room+1))
	r.room -= int64(len(content))
	switch {
	case err != nil:
		r.fail(name, err)
	case r.room < 0:
		r.fail(name, fmt.Errorf("the input is larger than %d MiB; split it over several runs", MaxBytes>>20))
	case len(bytes.TrimSpace(content)) == 0: // As when the command before a pipe has failed.
		r.fail(name, errors.New("is empty"))
	default:
		r.readStream(name, content)
	}
}

func (r *reader) readStream(name string, content []byte) {
	decoder := goyaml.NewDecoder(bytes.NewReader(content))
	decoder.SetStrict(true) // Of a key that is given twice, neither may win.
	for number := 1; len(r.errs) <= maxErrors; number++ {
		origin := fmt.Sprintf("%s: document %d", name, number)
		value, err := next(decoder)
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			r.fail(origin, errors.New(strings.Join(strings.Fields(err.Error()), " ")))
			return
		}
		if value != nil {
			r.readObject(origin, value)
		}
	}
}

// next returns a document in the types that the API server would decode from what kubectl sends.
func next(decoder *goyaml.Decoder) (value any, err error) {
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	data, err := goyaml.Marshal(value)
	if err == nil {
		data, err = yaml.YAMLToJSON(data)
	}
	if value = nil; err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

func (r *reader) readObject(origin string, value any) {
	content, ok := value.(map[string]any)
	if !ok {
		r.fail(origin, errors.New("is not an object with apiVersion, kind, metadata and spec"))
		return
	}
	kind, _ := content["kind"].(string)
	if items, ok := content["items"].([]any); ok && strings.HasSuffix(kind, "List") {
		for i := 0; i < len(items) && len(r.errs) <= maxErrors; i++ {
			r.readObject(fmt.Sprintf("%s: items[%d]", origin, i), items[i])
		}
		return
	}
	removal, errs := admit(content, r.namespace)
	if len(errs) > 0 {
		r.fail(origin, errs...)
		return
	}
	id := kind + " " + removal.GetNamespace() + "/" + removal.GetName()
	if first, taken := r.origins[id]; taken {
		r.fail(origin, fmt.Errorf("metadata.name: %s is also in %s; in a cluster one would replace the other", id, first))
		return
	}
	r.origins[id] = origin
	r.documents = append(r.documents, Document{origin, removal})
}
