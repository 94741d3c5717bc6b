package engine_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/status"
)

// storm is what every schedule has: faults in the replies, crashes, edits of the spec, and the rules for notice and history.
type storm struct {
	*host
	once, givesNotice bool

	// mu is taken after the cluster's lock.
	mu         sync.Mutex
	random     *rand.Rand
	faultsLeft int
	mishaps    []mishap
	crashes    []crash
	// changes are the writes that landed, but for those of notices.
	changes      []write
	wrong, story []string

	writers
	promises map[types.UID][]promise
	// annotated are the objects whose annotation someone else has written.
	annotated map[types.UID]bool
	// postponedTo is the latest time that they have written.
	postponedTo time.Time
	// disturbed are those that another writer may have taken out of the run. The cluster's lock guards it.
	disturbed map[types.UID]bool
}

// mishap is a fault in a request, whose path ends in name.
type mishap struct {
	at    time.Time
	name  string
	fault fault
}

var faultNames = []string{"none", "throttled", "failed", "denied", "timed out", "reply lost", "slow"}

func newStorm(h *host, seed uint64) *storm {
	s := &storm{
		host: h, random: rand.New(rand.NewPCG(seed, 0)), once: seed%3 != 0,
		promises: map[types.UID][]promise{}, annotated: map[types.UID]bool{}, disturbed: map[types.UID]bool{},
	}
	s.givesNotice = !s.once && s.roll(2) == 0
	return s
}

func (s *storm) roll(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.random.IntN(n)
}

func (s *storm) complain(o *item, what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wrong = append(s.wrong, fmt.Sprintf("%s %s %s: %s", clockTime(), o.Kind, o.Name, what))
}

func clockTime() string { return time.Now().Format("04:05.000") }

// note adds a line to the story that a failed schedule tells.
func (s *storm) note(parts ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.story = append(s.story, clockTime()+" "+fmt.Sprintln(parts...))
}

// options is the end of a spec.
func (s *storm) options(perMinute int) string {
	options := fmt.Sprintf(", maxTargets: 1000, timeout: 1h, maxPerMinute: %d", perMinute)
	if !s.once {
		options += rule
	}
	if s.givesNotice {
		options += ", notice: " + noticePeriod.String()
	}
	return options
}

// begin lets the faults loose. check sees each write that is not a notice, under the cluster's lock.
func (s *storm) begin(check func(write)) {
	s.faultsLeft, s.tune = 15, s.attachWriters
	s.cluster.script = func(r *http.Request) fault { return s.nextFault(r.Method, r.URL) }
	s.cluster.onWrite = func(w write) {
		s.note("landed:", w.method, w.before.Kind, w.before.Name, w.after.Annotations[v1alpha1.DueAnnotation])
		if s.checkNotice(w) {
			return
		}
		s.changes = append(s.changes, w)
		check(w)
	}
	crashes := s.roll(3)
	s.betweenWrites = func() bool {
		if crashes == 0 || s.roll(3) > 0 {
			return false
		}
		crashes--
		s.noteCrash(s.stored)
		return true
	}
}

func (s *storm) nextFault(method string, to *url.URL) fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := fault(1 + s.random.IntN(int(slow)))
	if s.faultsLeft == 0 || s.random.IntN(4) > 0 || (method == http.MethodGet && (f == denied || f == replyLost || f == timedOut)) {
		return none
	}
	s.faultsLeft--
	s.mishaps = append(s.mishaps, mishap{time.Now(), path.Base(to.Path), f})
	s.story = append(s.story, fmt.Sprintln(clockTime(), faultNames[f]+":", method, to.RequestURI()))
	return f
}

// count counts the mishaps that pass a test.
func (s *storm) count(wanted func(mishap) bool) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.mishaps {
		if wanted(m) {
			n++
		}
	}
	return n
}

// met reports whether a request about an object ended in one of the faults.
func (s *storm) met(o *item, faults ...fault) bool {
	return s.count(func(m mishap) bool { return m.name == o.Name && slices.Contains(faults, m.fault) }) > 0
}

// blow takes the removal through ten steps of trouble and a minute of faults alone, and then lets it come to rest.
func (s *storm) blow(disturb func()) {
	for range 10 {
		s.after([]time.Duration{time.Millisecond, 150 * time.Millisecond, time.Second, 30 * time.Second}[s.roll(4)])
		switch what := s.roll(6); {
		case s.dead.Load() || what == 0:
			s.restart()
		case what == 1:
			s.note("suspended and resumed")
			s.edit("suspend: true")
			s.edit("suspend: false")
		case what == 5 && s.givesNotice:
			s.meddleWithNotice()
		case what < 5 && (!s.once || status.HasPlan(s.status())):
			disturb()
		}
	}
	state := s.after(time.Minute)
	s.mu.Lock()
	s.faultsLeft = 0
	s.mu.Unlock()
	// One that is not done gets longer, and at least until the last postponement is over.
	patient := func(still int) bool { return still < 9 || time.Since(s.postponedTo) < time.Minute }
	for still, began := 0, time.Now(); still < 3 || (patient(still) && !finished.MatchString(state)); still++ {
		s.Expect(time.Since(began)).To(BeNumerically("<", time.Hour), "it does not come to rest: %s", state)
		if next := s.after(30 * time.Second); s.dead.Load() && !status.Closed(s.status()) {
			s.restart()
			still = -1
		} else if next != state {
			state, still = next, -1
		}
	}
	s.Expect(s.wrong).To(BeEmpty())
}

var finished = regexp.MustCompile(`^Ready .*/0/0$`)

func (s *storm) restart() {
	if !s.dead.Load() {
		s.noteCrash(s.status())
	}
	s.crash()
	s.after(time.Duration(s.roll(3)) * time.Second)
	s.start()
}

// delaySince is how long requests that pass a test have been held up, from some time on.
func (s *storm) delaySince(from time.Time, wanted func(mishap) bool) (delay time.Duration) {
	for f, lasts := range map[fault]time.Duration{slow: slowness, throttled: 1500 * time.Millisecond} {
		delay += lasts * time.Duration(s.count(func(m mishap) bool { return m.fault == f && from.Sub(m.at) <= lasts && wanted(m) }))
	}
	return delay
}

// checkAccounts compares the history and the annotations with what has happened. done says whether an object's work is.
func (s *storm) checkAccounts(done func(*item) bool) {
	s.checkHistory(done)
	s.checkAnnotations()
}
