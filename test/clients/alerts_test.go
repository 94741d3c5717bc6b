package clients

import (
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("The sample alerts pass Prometheus' rule tests", func() {
	Expect(run(filepath.Join(*clients, "promtool"), "test", "rules", "test/clients/testdata/alerts.yaml")).To(ContainSubstring("SUCCESS"))
})
