package e2e

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

var _ = Describe("A fresh operator", func() {
	It("gives the ServiceMonitor's token its counters at zero, and keeps its memory under the container's limit", func() {
		CRDIn("monitoring.coreos.com", "ServiceMonitor")
		withValues("--set", "metrics.serviceMonitor.enabled=true,resources.limits.memory=1000M")
		endpoints, _, err := unstructured.NestedSlice(Existing("monitoring.coreos.com/v1", "ServiceMonitor", System, "excise").Now().Object, "spec", "endpoints")
		Expect(endpoints, err).To(ConsistOf(And(Not(HaveKey("bearerTokenFile")), HaveKeyWithValue("authorization",
			HaveKeyWithValue("credentials", And(HaveKeyWithValue("name", "excise-scraper"), HaveKeyWithValue("key", "token")))))))
		var secret corev1.Secret
		Eventually(func() []byte {
			Expect(Admin.Get(Ctx, client.ObjectKey{Namespace: System, Name: "excise-scraper"}, &secret)).To(Succeed())
			return secret.Data["token"]
		}).ShouldNot(BeEmpty())

		code, all := getMetrics(string(secret.Data["token"]))
		Expect(code).To(Equal(http.StatusOK))
		for _, kind := range Kinds {
			Expect(all).To(mention(`excise_objects_total{kind="`+kind+`",outcome="Removed"} 0`, `excise_objects_total{kind="`+kind+`",outcome="Deleted"} 0`,
				`excise_run_duration_seconds_count{kind="`+kind+`",reason="Completed"} 0`))
		}
		Expect(metric("go_gc_gomemlimit_bytes")()).To(BeEquivalentTo(900e6))
	})
})
