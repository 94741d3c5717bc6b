package integration

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// files returns the content of the files that match, by their path in the checkout.
func files(patterns ...string) map[string]string {
	GinkgoHelper()
	found := map[string]string{}
	for _, pattern := range patterns {
		paths, err := filepath.Glob(filepath.Join(Cluster.Root, pattern))
		Expect(paths, err).NotTo(BeEmpty(), pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			Expect(err).NotTo(HaveOccurred())
			found[strings.TrimPrefix(path, Cluster.Root+"/")] = string(content)
		}
	}
	return found
}

// anchors returns the names by which a link reaches the headings of a page.
func anchors(text string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

var _ = Describe("The docs", func() {
	It("have only manifests that the server accepts, and show samples as they are", func() {
		Kubectl("create", "namespace", "shop")
		samples := files("config/samples/*.yaml")
		manifests := slices.Collect(maps.Values(samples))
		for page, text := range files("README.md", "docs/*.md") {
			for _, block := range regexp.MustCompile("(?s)```yaml\n(?:# (config/\\S+)\n)?(.*?)```").FindAllStringSubmatch(text, -1) {
				if block[1] != "" {
					Expect(block[2]).To(Equal(samples[block[1]]), page)
				} else if strings.HasPrefix(block[2], "apiVersion:") {
					manifests = append(manifests, block[2])
				}
			}
		}
		for _, manifest := range manifests {
			Pipe(manifest, "apply", "--dry-run=server", "-f", "-")
		}
	})

	It("give the cause and cure of every reason, and explain every outcome", func() {
		names := regexp.MustCompile(`(Reason|Outcome) += "(\w+)"`).FindAllStringSubmatch(files("api/v1alpha1/reasons.go")["api/v1alpha1/reasons.go"], -1)
		Expect(names).NotTo(BeEmpty())
		pages := files("docs/*.md")
		for _, name := range names {
			page := map[string]string{"Reason": "docs/troubleshooting.md", "Outcome": "docs/removals.md"}[name[1]]
			Expect(pages[page]).To(ContainSubstring("\n| `"+name[2]+"` |"), page)
		}
	})

	It("link only to files and headings that exist", func() {
		pages := files("README.md", "docs/*.md")
		for page, text := range pages {
			for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(text, -1) {
				target := page
				if link[1] != "" {
					target = filepath.Join(filepath.Dir(page), link[1])
				}
				Expect(filepath.Join(Cluster.Root, target)).To(BeAnExistingFile(), page)
				if link[2] != "" {
					Expect(anchors(pages[target])).To(ContainElement(link[2]), "%s links to %s", page, target)
				}
			}
		}
	})

	It("are all in the README's index", func() {
		_, index, _ := strings.Cut(files("README.md")["README.md"], "\n## Manual\n")
		for page := range files("docs/*.md") {
			Expect(index).To(ContainSubstring("](" + page + ")"))
		}
	})
})
