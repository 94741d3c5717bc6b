package faults

import (
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// recovery is how long a run may take after the last fault. Its longest pause between two tries is under a minute.
const recovery = 75 * time.Second

// storm is the trouble that every schedule has: ten faults in the replies, and a kill at one of the operator's writes.
type storm struct {
	proxy    *proxy
	operator *supervisor
	// others are what other writers do, each when the operator is about to make a given write to a target.
	others map[int]func()
	// While one of those is going on, no write passes.
	world sync.RWMutex
	// inspect, if set, sees each write to a target before the server does.
	inspect   func(request)
	namespace string

	mu                               sync.Mutex
	random                           *rand.Rand
	writes, targetWrites, faultsLeft int
	lastFault                        time.Time
	killAt                           int
	killBefore                       bool
}

// newStorm starts an operator, for a removal of size objects in a namespace.
func newStorm(random *rand.Rand, namespace string, size int) *storm {
	p := newProxy()
	return &storm{
		proxy: p, operator: supervise(p), others: map[int]func(){}, namespace: namespace, random: random, faultsLeft: 10,
		// The operator's writes are the plan, one or two for each object, and the last status.
		killAt:     []int{0, 1, 1, 2, 3, size / 2, size, size + 1, size + 2}[random.IntN(9)],
		killBefore: random.IntN(2) == 0,
	}
}

func (s *storm) begin() {
	s.lastFault = time.Now()
	s.proxy.follow(s.strike)
}

func (s *storm) choose(req request) (f fault, kill bool, other func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faultsLeft > 0 && (s.random.IntN(6) == 0 || (req.continues || req.watch) && s.random.IntN(2) == 0) {
		s.faultsLeft--
		if f = fault(1 + s.random.IntN(int(cut))); req.continues && s.random.IntN(2) == 0 {
			f = expired
		}
	}
	if req.write && strings.Contains(req.URL.Path, s.namespace) {
		s.writes++
		kill = s.writes == s.killAt
		if req.impersonated {
			s.targetWrites++
			other = s.others[s.targetWrites]
		}
	}
	if f != none || kill || other != nil {
		s.lastFault = time.Now()
	}
	return f, kill, other
}

func (s *storm) strike(req request) (fault, func()) {
	defer GinkgoRecover()
	f, kill, other := s.choose(req)
	if other != nil {
		s.world.Lock()
		defer s.world.Unlock()
		other()
		s.proxy.breakWatches()
	} else if req.write {
		s.world.RLock()
		defer s.world.RUnlock()
	}
	if s.inspect != nil && req.write && req.impersonated {
		s.inspect(req)
	}
	switch {
	case kill && s.killBefore:
		s.operator.kill()
		return serverError, nil
	case kill:
		return none, s.operator.kill
	default:
		return f, nil
	}
}

func (s *storm) hasKilled() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.killAt > 0 && s.writes >= s.killAt
}

// await waits for as long as faults keep coming, and then for no more than recovery.
func (s *storm) await(done func(Gomega)) {
	GinkgoHelper()
	for {
		s.operator.ensure()
		var failure string
		done(NewGomega(func(message string, _ ...int) { failure += message + "\n" }))
		if failure == "" {
			return
		}
		s.mu.Lock()
		quiet := time.Since(s.lastFault)
		s.mu.Unlock()
		Expect(quiet).To(BeNumerically("<", recovery), failure)
		time.Sleep(200 * time.Millisecond)
	}
}
