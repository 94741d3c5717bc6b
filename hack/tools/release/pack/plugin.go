package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	krewManifest = `apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: excise
spec:
  version: v%s
  shortDescription: Find what is stuck, and remove it safely
  description: |
    Finds what is stuck terminating and says why. Removes finalizers, Secret
    keys and objects after a preview, and reports what really happened. It
    works with your own rights, and needs nothing installed in the cluster.
  platforms:
`
	krewPlatform = `  - selector:
      matchLabels: {os: %s, arch: %s}
    uri: %q
    sha256: "%x"
    bin: %s
`
)

// licenceName matches the names that krew's validator takes for a licence.
var licenceName = regexp.MustCompile(`(?i)^(licenses?(\.txt|\.md)?|copying(\.txt)?)$`)

// licences returns the licence files in the root of the checkout, which may have none.
func (r release) licences() ([]file, error) {
	entries, err := os.ReadDir(r.checkout)
	if err != nil {
		return nil, err
	}
	var found []file
	for _, entry := range entries {
		if entry.IsDir() || !licenceName.MatchString(entry.Name()) {
			continue
		}
		content, err := os.ReadFile(filepath.Join(r.checkout, entry.Name()))
		if err != nil {
			return nil, err
		}
		found = append(found, file{entry.Name(), 0o644, content})
	}
	return found, nil
}

// writePlugin writes an archive for each platform, and the krew manifest that lists them.
func (r release) writePlugin(platforms []platform) error {
	licences, err := r.licences()
	if err != nil {
		return err
	}
	manifest := fmt.Appendf(nil, krewManifest, r.version)
	for _, p := range platforms {
		plugin, err := r.program(p, "kubectl-excise")
		if err != nil {
			return err
		}
		archive, err := tarGz(append([]file{plugin}, licences...)...)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("kubectl-excise_%s_%s_%s.tar.gz", r.version, p.OS, p.Arch)
		if err := r.write(name, archive); err != nil {
			return err
		}
		uri := strings.TrimSuffix(r.downloadURL, "/") + "/" + name
		manifest = fmt.Appendf(manifest, krewPlatform, p.OS, p.Arch, uri, sha256.Sum256(archive), plugin.name)
	}
	return r.write("krew/excise.yaml", manifest)
}
