package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestArchivesHaveTheLicenceIfThereIsOne(t *testing.T) {
	tests := []struct {
		name             string
		checkout, packed []string
	}{
		{"none", []string{"README.md", "license.go", "LICENSES/other.txt", "docs/LICENSE"}, nil},
		{"one", []string{"README.md", "LICENSE"}, []string{"LICENSE"}},
		{"other names", []string{"COPYING", "License.md"}, []string{"COPYING", "License.md"}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			r := release{
				version:  "1.0.0",
				programs: folderWith(t, "linux_amd64/kubectl-excise", "windows_arm64/kubectl-excise.exe"),
				checkout: folderWith(t, test.checkout...),
				out:      t.TempDir(),
			}
			if err := r.writePlugin([]platform{{"linux", "amd64"}, {"windows", "arm64"}}); err != nil {
				t.Fatal(err)
			}
			for target, program := range map[string]string{"linux_amd64": "kubectl-excise", "windows_arm64": "kubectl-excise.exe"} {
				want := map[string]string{program: target + "/" + program}
				for _, name := range test.packed {
					want[name] = name
				}
				got := unpack(t, filepath.Join(r.out, "kubectl-excise_1.0.0_"+target+".tar.gz"))
				if !maps.Equal(got, want) {
					t.Errorf("the archive for %s has %v, want %v", target, got, want)
				}
			}
		})
	}
}

// folderWith makes files, each with its path as its content.
func folderWith(t *testing.T, paths ...string) string {
	t.Helper()
	tree, folder := fstest.MapFS{}, t.TempDir()
	for _, path := range paths {
		tree[path] = &fstest.MapFile{Data: []byte(path)}
	}
	if err := os.CopyFS(folder, tree); err != nil {
		t.Fatal(err)
	}
	return folder
}

// unpack returns the content of each file in an archive, by its name.
func unpack(t *testing.T, path string) map[string]string {
	t.Helper()
	compressed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	plain, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		t.Fatal(err)
	}
	files, archive := map[string]string{}, tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			t.Fatal(err)
		}
		files[header.Name] = string(content)
	}
}
