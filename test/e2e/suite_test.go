// Package e2e drives the built operator, installed by the chart, on a real control plane.
package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestE2E(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "End to end")
}

// The suite runs with the chart's defaults, but for logging at its most verbose and for what CHART_VALUES sets.
var chartValues = []string{"--set", "logVerbosity=10," + os.Getenv("CHART_VALUES")}

var (
	operator *localcluster.Operator
	observer *Observer
	// ns is a namespace of the test's own, and audit the log from the test's start.
	ns    string
	audit Audit
)

var _ = BeforeSuite(func() {
	StartCluster(localcluster.Options{Audit: true}, chartValues...)
	observer = Observe()
	startOperator()
	Create(System, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: scraper}}`)
	Kubectl("create", "clusterrolebinding", "scraper", "--clusterrole=excise:metrics-reader", "--serviceaccount="+System+":scraper")
})

var _ = BeforeEach(func() {
	if operator.Exited() {
		startOperator()
	}
	ns, audit = NewNamespace(), AuditFromNow()
})

var _ = AfterEach(func() {
	observer.Check()
	if !operator.Exited() {
		Expect(Leaks(scrape())).To(BeFalse(), "a Secret's value is in the metrics")
	}
})

var _ = AfterSuite(CheckLogsAndEvents)

func startOperator(args ...string) {
	GinkgoHelper()
	var err error
	operator, err = Cluster.StartOperator(localcluster.OperatorOptions{Args: args})
	Expect(err).NotTo(HaveOccurred())
}

func stopOperator() {
	GinkgoHelper()
	if !operator.Exited() {
		Expect(operator.Terminate()).To(Succeed())
	}
}

// crashOperator kills the operator, and frees its lease so that the next need not wait for that to expire.
func crashOperator() {
	operator.Kill()
	Existing("coordination.k8s.io/v1", "Lease", System, "excise").Delete()
}

// withValues upgrades the release and restarts the operator, and undoes both after the test.
func withValues(helmArgs ...string) {
	GinkgoHelper()
	install := func(args ...string) {
		stopOperator()
		Expect(Cluster.Install(append(args, chartValues...)...)).To(Succeed())
		startOperator()
	}
	DeferCleanup(func() {
		install()
		AwaitPolicy()
	})
	install(helmArgs...)
}

func getMetrics(token string) (int, string) {
	GinkgoHelper()
	request, err := http.NewRequest(http.MethodGet, "https://"+operator.MetricsAddress+"/metrics", nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+token)
	// The operator makes its own certificate.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	var reply *http.Response
	Eventually(func() (err error) {
		reply, err = transport.RoundTrip(request) //nolint:bodyclose // It is closed below.
		return err
	}).Should(Succeed())
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	Expect(err).NotTo(HaveOccurred())
	return reply.StatusCode, string(body)
}

func scrape() string {
	GinkgoHelper()
	token, err := Cluster.Token(System, "scraper")
	Expect(err).NotTo(HaveOccurred())
	code, body := getMetrics(token)
	Expect(code).To(Equal(http.StatusOK), body)
	return body
}

// metric returns a function that reads one series, which is 0 while it is absent.
func metric(series string) func() float64 {
	return func() float64 {
		for line := range strings.Lines(scrape()) {
			if value, ok := strings.CutPrefix(line, series+" "); ok {
				number, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
				return number
			}
		}
		return 0
	}
}

// events returns the events of a removal as "Type Reason: message".
func events(r Removal) []string {
	GinkgoHelper()
	out := Kubectl("get", "events", "-n", r.GetNamespace(), "--field-selector=involvedObject.uid="+string(r.GetUID()),
		"-o", `jsonpath={range .items[*]}{.type} {.reason}: {.message}{"\n"}{end}`)
	return strings.FieldsFunc(out, func(r rune) bool { return r == '\n' })
}

// Shorthands for targets and finalizers.
const (
	cm   = "apiVersion: v1, kind: ConfigMap"
	bulk = "target: {" + cm + ", selector: {matchLabels: {bulk: 'yes'}}}"
	hold = "finalizers: [test.example.com/hold]"
)

func mention(parts ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return And(matchers...)
}

func haveOneThatMentions(parts ...string) OmegaMatcher { return ContainElement(mention(parts...)) }
