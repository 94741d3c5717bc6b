package clients

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

var _ = Describe("Behind a load balancer with two API servers", func() {
	It("a run counts each object once and reaches a new kind, though one server dies", func() {
		second, secondURL, err := Cluster.AddAPIServer()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(second.Kill)
		transport, err := rest.TransportFor(rest.AnonymousClientConfig(Cluster.Config))
		Expect(err).NotTo(HaveOccurred())
		var servers [2]*url.URL
		for i, address := range []string{Cluster.Config.Host, secondURL} {
			servers[i], err = url.Parse(address)
			Expect(err).NotTo(HaveOccurred())
		}
		var turn, writes atomic.Int64
		balancer := ServeTLS(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
			next := turn.Add(1) % 2
			if second.Exited() {
				next = 0
			}
			if next == 1 && r.In.Method == http.MethodPatch && writes.Add(1) == 60 {
				go second.Kill()
			}
			r.SetURL(servers[next])
		}})
		Expect(operator.Terminate()).To(Succeed())
		startOperator(localcluster.OperatorOptions{Server: balancer.URL})
		DeferCleanup(operator.Terminate)

		_, group := CRD("Widget")
		widget := Create(ns, `{apiVersion: %s/v1, kind: Widget, metadata: {name: w}}`, group)
		RemoveResources(System, "target: {apiVersion: %s/v1, kind: Widget, name: w, namespace: %s}", group, ns).Ready("Completed")
		Expect(widget.Exists()).To(BeFalse())

		Many(ns, 300)
		summary := RemoveFinalizers(ns, "target: {%s, selector: {matchLabels: {bulk: 'yes'}}}, finalizers: [%s], maxTargets: 300", cm, Held).Ready("Completed").Summary
		Expect(second.Exited()).To(BeTrue())
		Expect(StillHeld(ns)).To(BeZero())
		Expect([]int64{summary.Matched, summary.Changed + summary.Unchanged}).To(HaveEach(BeEquivalentTo(300)))
	})
})
