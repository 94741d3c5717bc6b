// Package faults runs the operator behind a proxy that injects faults, and checks the cluster afterwards.
package faults

import (
	"flag"
	"fmt"
	"sync"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestFaults(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Faults")
}

const concurrency = 4

var (
	schedules = flag.Int("schedules", 3, "how many schedules to run")
	firstSeed = flag.Int("seed", 1, "the seed of the first schedule")
	binary    = flag.String("operator", "bin/excise", "the operator to run")

	observer *Observer
)

var _ = BeforeSuite(func() {
	StartCluster(localcluster.Options{Audit: true}, "--set", "logVerbosity=10")
	observer = Observe()
})

var _ = AfterEach(func() { observer.Check() })

var _ = AfterSuite(CheckLogsAndEvents)

// supervisor runs the operator behind a proxy and, like a kubelet, starts it again when it has ended.
type supervisor struct {
	url      string
	mu       sync.Mutex
	operator *localcluster.Operator
	// beforeRestart, if set, is called while no operator runs, until it succeeds.
	beforeRestart func() error
}

func supervise(p *proxy) *supervisor {
	s := &supervisor{url: ServeTLS(p).URL}
	s.ensure()
	DeferCleanup(func() {
		if s.kill(); CurrentSpecReport().Failed() {
			log := s.operator.Log()
			GinkgoWriter.Println(log[max(0, len(log)-16<<10):])
		}
	})
	return s
}

func (s *supervisor) ensure() {
	GinkgoHelper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.operator != nil && !s.operator.Exited() {
		return
	}
	if s.beforeRestart != nil {
		Eventually(s.beforeRestart).Should(Succeed())
	}
	Eventually(func() (err error) {
		// Without a lease, a new process need not wait for the last one's to expire.
		// Without metrics it makes no certificate, which is most of what its start costs.
		args := []string{"--leader-elect=false", "--metrics-bind-address=0", fmt.Sprint("--concurrency=", concurrency)}
		s.operator, err = Cluster.StartOperator(localcluster.OperatorOptions{Binary: *binary, Server: s.url, Args: args})
		return err
	}).Should(Succeed())
}

func (s *supervisor) kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.operator.Kill()
}
