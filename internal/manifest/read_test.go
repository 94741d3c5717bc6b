package manifest

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

const clean = `apiVersion: cleanup.excise.dev/v1alpha1
kind: FinalizerRemoval
metadata:
  name: free
spec:
  finalizers: [a.example.com/b]
  target:
    apiVersion: v1
    kind: ConfigMap
    createdBefore: 2026-01-31T12:00:00Z
    selector:
      matchLabels:
        app: "no"
`

func read(text string) ([]Document, error) {
	return Read([]string{Stdin}, strings.NewReader(text), "shop")
}

func TestAManifestAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	want := &v1alpha1.FinalizerRemoval{Spec: v1alpha1.FinalizerRemovalSpec{
		Finalizers: []string{"a.example.com/b"}, IfInUse: "Refuse", CommonSpec: v1alpha1.CommonSpec{Mode: "Once", MaxTargets: 100, Timeout: "5m"},
		Target: v1alpha1.Target{APIVersion: "v1", Kind: "ConfigMap", Selection: v1alpha1.Selection{
			CreatedBefore: "2026-01-31T12:00:00Z", Selector: &v1alpha1.LabelSelector{MatchLabels: map[string]v1alpha1.LabelValue{"app": "no"}}}},
	}}
	want.APIVersion, want.Kind, want.Namespace, want.Name = "cleanup.excise.dev/v1alpha1", "FinalizerRemoval", "shop", "free"
	asJSON, _ := yaml.YAMLToJSON([]byte(clean))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for form, text := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n"), "BOM": "\ufeff" + clean, "UTF-16": utf16,
		"comments and empty documents": "# why\n---\n--- # none\n" + clean + "...\n---\n# end", "JSON": "\ufeff" + string(asJSON),
		"List":     "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"List\",\n\t\"items\": [" + string(asJSON) + "]\n}",
		"exported": strings.Replace(clean, "name: free", "name: free\n  uid: abc\n  creationTimestamp: null", 1) + "status: {completionTime: '2026-01-31T12:00:00Z'}",
	} {
		if documents, err := read(text); err != nil || len(documents) != 1 || !reflect.DeepEqual(documents[0].Removal, want) {
			t.Errorf("%s: read %+v, %v", form, documents, err)
		}
	}
}

func TestAFaultIsNamedByFileDocumentAndField(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`app: "no"`, "app:", "spec.target.selector.matchLabels.app: is blank"},
		{"[a.example.com/b]", "[a.example.com/b, ~]", "spec.finalizers[1]: is blank"},
		{"name: free", "name: free\n  namespace:", "metadata.namespace: is blank"},
		{"name: free", "name: free\n  namspace: x", "metadata.namspace: unknown field"},
		{"name: free", "name: Free", "metadata.name: Invalid value"},
		{"spec:", "spec:\n  dryrun: true", "spec.dryrun: unknown field"},
		{"spec:", "dryRun: true\nspec:", "dryRun: unknown field"},
		{"spec:", "spec:\n  dryRun: true\n  dryRun: false", `line 21: key "dryRun" already set`},
		{`"no"`, "no", "spec.target.selector.matchLabels.app: Invalid value"},
		{"spec:", "spec:\n  maxTargets: 0", "spec.maxTargets: Invalid value"},
		{"spec:", "spec:\n  mode: Continuous", "spec.terminatingFor: Invalid value"},
		{"kind: ConfigMap", "kind: ConfigMap\n    name: x", "spec.target: Invalid value"},
		{"kind: FinalizerRemoval", "kind: Secret", `kind: "Secret" is not a removal`},
		{"v1alpha1", "v1", "apiVersion: is"},
		{"  finalizers", "\tfinalizers", "line 20"},
		{"free", "free", "also in standard input: document 1"},
		{clean, "[]", "is not an object"},
		{clean, "{kind: List, items: [{kind: Pod}]}", "items[0]: kind"},
	} {
		documents, err := read(clean + "---\n" + strings.Replace(clean, c.old, c.new, 1))
		if documents != nil || err == nil || !strings.HasPrefix(err.Error(), "standard input: document 2: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: %v; want %q", c.new, err, c.want)
		}
	}
}

func TestInputThatIsEmptyOrTooLargeIsRefused(t *testing.T) {
	bomb := "a: &a [x,x,x,x,x,x,x,x,x]\n"
	for level := 'b'; level < 'm'; level++ {
		bomb += strings.NewReplacer("N", string(level), "P", string(level-1)).Replace("N: &N [*P,*P,*P,*P,*P,*P,*P,*P,*P]\n")
	}
	deep := strings.Repeat("{a: ", 9000) + strings.Repeat("}", 9000)
	for name, c := range map[string]struct{ text, want string }{
		"empty":          {"\n", "is empty"},
		"large":          {clean + strings.Repeat("#", MaxBytes), "larger than 8 MiB"},
		"alias bomb":     {bomb, "aliases stand for more than 2 MiB"},
		"aliased text":   {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 2000) + "]", "aliases stand for"},
		"alias cycle":    {"a: &a [*a]", "nested more than 64 deep"},
		"deep":           {strings.Repeat(deep+"\n---\n", 20), "nested more than 64 deep"},
		"deep in one":    {"[" + strings.Repeat(deep+",", 20) + "]", "more than 200000 entries"},
		"one list":       {"[" + strings.Repeat("1,", 4_000_000) + "]", "more than 200000 entries"},
		"a block list":   {strings.Repeat("- 1\n", 2_000_000), "more than 200000 entries"},
		"many documents": {strings.Repeat("#\n---\n", 1_000_000), "more than 30000 documents"},
		"many lists":     {strings.Repeat("["+strings.Repeat("1,", 190_000)+"]\n---\n", 20), "is not an object"},
		"after its end":  {clean + "...\n" + clean, "goes on after its end"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := read(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %.200v; want %q", name, err, c.want)
		}
		runtime.ReadMemStats(&after)
		if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 256 {
			t.Errorf("%s: allocated %d MiB", name, allocated)
		}
	}
	if documents, err := read("# Every step is commented out.\n"); err != nil || len(documents) > 0 {
		t.Errorf("comments alone gave %v, %v", documents, err)
	}
}

func TestAFolderGivesItsManifestsInOrder(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"b.yml", "a.yaml", "notes.txt"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.Replace(clean, "free", name, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	documents, err := Read([]string{dir}, nil, "shop")
	if err != nil || len(documents) != 2 || documents[0].Removal.GetName() != "a.yaml" || documents[1].Removal.GetName() != "b.yml" {
		t.Errorf("read %v, %v", documents, err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(clean)
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := read(text)
		for _, document := range documents {
			if _, errs := Admit(document.Removal); len(errs) > 0 {
				t.Errorf("what was admitted once is refused: %v", errs)
			}
		}
	})
}
