package v1alpha1

import (
	"os"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func TestAPI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "API")
}

var _ = DescribeTable("A duration", func(text Duration, want time.Duration) {
	Expect(text.Parse()).To(Equal(want))
},
	Entry(nil, Duration("0s"), time.Duration(0)),
	Entry(nil, Duration("90s"), 90*time.Second),
	Entry(nil, Duration("1h30m"), 90*time.Minute),
	Entry(nil, Duration("250ms"), 250*time.Millisecond),
	Entry(nil, Duration("7d"), 168*time.Hour),
	Entry(nil, Duration("1.5d12h"), 48*time.Hour),
	Entry("that would overflow", Duration("999999999d999999999h"), MaxDuration),
	Entry("that would overflow only as days", Duration("200000d"), MaxDuration),
)

// schemaPattern returns what the CRD that ships admits as a timeout.
func schemaPattern(f *testing.F) *regexp.Regexp {
	g := NewWithT(f)
	manifest, err := os.ReadFile("../../config/crd/bases/cleanup.excise.dev_resourceremovals.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	var crd apiextensionsv1.CustomResourceDefinition
	g.Expect(yaml.Unmarshal(manifest, &crd)).To(Succeed())
	return regexp.MustCompile(crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["timeout"].Pattern)
}

// FuzzDuration holds the parser to the schema's pattern and to Go's own parser.
func FuzzDuration(f *testing.F) {
	admitted := schemaPattern(f)
	for _, seed := range []string{"", "5", "-1s", "1w", "1h 2m", "1h30m", "0.000000001d", "1ms1m1s", "3µs", "1ns1us", "1234567890s", "1.0123456789s", "1.s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		got, err := Duration(text).Parse()
		g.Expect(err == nil).To(Equal(admitted.MatchString(text)))
		g.Expect(got).To(And(BeNumerically(">=", 0), BeNumerically("<=", MaxDuration)))
		if standard, standardErr := time.ParseDuration(text); err == nil && standardErr == nil {
			g.Expect(got).To(Equal(min(standard, MaxDuration)))
		}
	})
}
