package main

import (
	"crypto/sha256"
	"fmt"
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

// writePlugin writes an archive for each platform, and the krew manifest that lists them.
func (r release) writePlugin(platforms []platform) error {
	manifest := fmt.Appendf(nil, krewManifest, r.version)
	for _, p := range platforms {
		plugin, err := r.program(p, "kubectl-excise")
		if err != nil {
			return err
		}
		archive, err := tarGz(plugin)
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
