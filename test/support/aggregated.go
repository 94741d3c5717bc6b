package support

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// AggregatedAPI registers a working aggregated API on loopback with one cluster-scoped kind, Gauge in version v1.
// The handler answers the requests for single objects.
func AggregatedAPI(namespace, group string, objects http.HandlerFunc) {
	GinkgoHelper()
	serveGauges(namespace, group, `"verbs":["delete","get"]`, objects)
}

// SilentAPI registers an aggregated API that counts as available, but never answers a request for its namespaced Gauges.
func SilentAPI(namespace, group string) {
	GinkgoHelper()
	serveGauges(namespace, group, `"namespaced":true,"verbs":["delete","get","list"]`, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
}

func serveGauges(namespace, group, traits string, objects http.HandlerFunc) {
	GinkgoHelper()
	root := "/apis/" + group + "/v1"
	server, err := url.Parse(ServeTLS(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == root:
			_, _ = fmt.Fprintf(w, `{"apiVersion":"v1","kind":"APIResourceList","groupVersion":"%s/v1",
				"resources":[{"name":"gauges","singularName":"gauge","kind":"Gauge",%s}]}`, group, traits)
		case strings.HasPrefix(r.URL.Path, root+"/"):
			objects(w, r)
		default:
			http.NotFound(w, r)
		}
	})).URL)
	Expect(err).NotTo(HaveOccurred())
	Create(namespace, `{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {type: ExternalName, externalName: localhost}}`)
	Create("", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}, spec: {group: %[1]s, version: v1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: %s, name: api, port: %s}}}`, group, namespace, server.Port())
	Kubectl("wait", "--for=condition=Available", "apiservice/v1."+group, "--timeout=90s")
}
