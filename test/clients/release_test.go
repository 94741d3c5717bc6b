package clients

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("What make dist gives", func() {
	read := func(path string) string {
		GinkgoHelper()
		content, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		return string(content)
	}
	sum := func(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(read(path)))) }
	archiveName := regexp.MustCompile(`kubectl-excise_(.+)_(\w+)_(\w+)\.tar\.gz`)

	It("has a krew manifest that passes krew's validator, and lists for each platform an archive that is built for it", func() {
		Expect(run(inCheckout("bin/validate-krew-manifest"), "-manifest=dist/krew/excise.yaml", "-skip-install")).Error().NotTo(HaveOccurred())
		archives, err := filepath.Glob(inCheckout("dist/*.tar.gz"))
		Expect(archives, err).NotTo(BeEmpty())
		for _, archive := range archives {
			name, dir := archiveName.FindStringSubmatch(archive), GinkgoT().TempDir()
			entry := regexp.MustCompile(fmt.Sprintf(`\{os: %s, arch: %s\}\s+uri: ".*/%s"\s+sha256: "%s"\s+bin: (\S+)`, name[2], name[3], name[0], sum(archive))).
				FindStringSubmatch(read(inCheckout("dist/krew/excise.yaml")))
			Expect(entry).NotTo(BeNil(), archive)
			Expect(run("tar", "-xzf", archive, "-C", dir)).To(BeEmpty())
			Expect(buildinfo.ReadFile(filepath.Join(dir, entry[1]))).To(HaveField("Settings",
				ContainElements(debug.BuildSetting{Key: "GOOS", Value: name[2]}, debug.BuildSetting{Key: "GOARCH", Value: name[3]})))
		}
	})

	It("has the checksum of every file, and the same bytes when it is packed again", func() {
		checksums := read(inCheckout("dist/checksums.txt"))
		files, err := filepath.Glob(inCheckout("dist/*"))
		Expect(files, err).NotTo(BeEmpty())
		var version string
		var platforms []string
		for _, file := range files {
			if base := filepath.Base(file); base != "krew" && base != "checksums.txt" {
				Expect(checksums).To(ContainSubstring(sum(file) + "  " + base + "\n"))
			}
			if name := archiveName.FindStringSubmatch(file); name != nil {
				version, platforms = name[1], append(platforms, name[2]+"/"+name[3])
			}
		}
		again := GinkgoT().TempDir()
		Expect(run(inCheckout("bin/pack"), append([]string{"-version=" + version, "-programs=bin/platforms", "-out=" + again}, platforms...)...)).To(BeEmpty())
		packed, err := filepath.Glob(filepath.Join(again, "*.tar*"))
		Expect(packed, err).NotTo(BeEmpty())
		for _, file := range packed {
			Expect(checksums).To(ContainSubstring(sum(file) + "  " + filepath.Base(file) + "\n"))
		}
	})
})
