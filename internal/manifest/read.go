// Package manifest reads removals for a local run, and checks and defaults them with the generated CRDs and the
// API server's own libraries. Only the plugin imports it.
package manifest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

const (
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
	// entries and aliased count what has been read, as in limits.go.
	entries, aliased int
	documents        []Document
	origins          map[string]string
	errs             []error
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
	if r.room < 0 || r.givesUp() {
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
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), r.room+1))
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

// givesUp reports whether looking for more faults would take longer than it is worth.
func (r *reader) givesUp() bool {
	return len(r.errs) > maxErrors || (len(r.errs) > 0 && r.entries > maxEntries/4)
}

func (r *reader) readStream(name string, content []byte) {
	if bytes.Count(content, []byte("\n---")) > maxDocuments {
		r.fail(name, fmt.Errorf("has more than %d documents; split it over several runs", maxDocuments))
		return
	}
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content)))
	for number, linesBefore := 1, 0; !r.givesUp(); number++ {
		origin := fmt.Sprintf("%s: document %d", name, number)
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			r.fail(origin, err)
			return
		}
		r.entries += countEntries(document)
		value, err := r.decode(document)
		if err != nil && linesBefore > 0 { // This has the message count lines from the start of the file.
			_, again := r.decode(append(bytes.Repeat([]byte("\n"), linesBefore), document...))
			err = cmp.Or(again, err)
		}
		if err != nil {
			r.fail(origin, errors.New(strings.Join(strings.Fields(err.Error()), " ")))
			return
		}
		if value != nil {
			r.readObject(origin, value)
		}
		linesBefore += bytes.Count(document, []byte("\n")) + len("\n")
	}
}

// decode returns a document in the types that the API server would decode from what kubectl sends.
func (r *reader) decode(document []byte) (value any, err error) {
	if err := r.checkLimits(document); err != nil {
		return nil, err
	}
	data, err := yaml.YAMLToJSONStrict(document) // Of a key that is given twice, neither may win.
	if err == nil {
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
