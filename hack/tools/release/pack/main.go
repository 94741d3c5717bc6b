// Command pack turns built programs into the plugin's archives, their krew manifest, the image and the checksums.
// It runs in the root of the checkout. The same programs always give the same archives and image.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

type platform struct{ OS, Arch string }

type release struct {
	version, downloadURL string
	// programs has a folder OS_ARCH for each platform.
	programs, out string
	// checkout is where a licence file is looked for.
	checkout string
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run() error {
	r := release{checkout: "."}
	flag.StringVar(&r.version, "version", "", "the version, without a v")
	flag.StringVar(&r.downloadURL, "download-url", "", "where krew will find the archives")
	flag.StringVar(&r.programs, "programs", "", "the folder that has a folder OS_ARCH of programs for each platform")
	flag.StringVar(&r.out, "out", "", "the folder to write to")
	flag.Parse()

	var all, linux []platform
	for _, arg := range flag.Args() {
		var p platform
		p.OS, p.Arch, _ = strings.Cut(arg, "/")
		if all = append(all, p); p.OS == "linux" {
			linux = append(linux, p)
		}
	}
	if len(all) == 0 {
		return errors.New("name at least one platform, such as linux/amd64")
	}
	if err := r.writePlugin(all); err != nil {
		return err
	}
	if len(linux) > 0 {
		if err := r.writeImage(linux); err != nil {
			return err
		}
	}
	return r.writeChecksums()
}

func (r release) program(p platform, name string) (file, error) {
	if p.OS == "windows" {
		name += ".exe"
	}
	content, err := os.ReadFile(filepath.Join(r.programs, p.OS+"_"+p.Arch, name))
	return file{name, 0o755, content}, err
}

func (r release) write(name string, content []byte) error {
	path := filepath.Join(r.out, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// writeChecksums covers all that the folder has, in the format of sha256sum.
func (r release) writeChecksums() error {
	files, err := readTree(r.out)
	if err != nil {
		return err
	}
	var sums []byte
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(f.content), f.name)
	}
	return r.write("checksums.txt", sums)
}

// readTree returns a folder's files in lexical order.
func readTree(folder string) (files []file, err error) {
	tree := os.DirFS(folder)
	err = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(tree, path)
		files = append(files, file{path, 0o644, content})
		return err
	})
	return files, err
}
