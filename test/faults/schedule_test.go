package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// A seed fixes a schedule's choices. How they interleave with the operator's requests is up to the machine.
var _ = Describe("After a schedule of faults, everything planned is done, nothing else is touched, and the counts add up:", func() {
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		kind, once := Kinds[seed%len(Kinds)], seed%3 != 0
		if seed%5 == 0 || seed%5 == 4 {
			It(fmt.Sprintf("seed %d, applications, once=%t", seed, once), func() { runApplications(uint64(seed), once) })
			continue
		}
		f := chooseFeatures(uint64(seed), kind, once)
		It(fmt.Sprintf("seed %d, %s, once=%t, %+v", seed, kind, once, f), func() { runSchedule(uint64(seed), kind, once, f) })
	}
})

func runSchedule(seed uint64, kind string, once bool, uses features) {
	random := rand.New(rand.NewPCG(seed, 0))
	size, mode := 12+random.IntN(12), map[bool]string{true: "Once", false: "Continuous"}[once]
	w := newWorld(kind, size, uses)
	s := newStorm(random, w.ns, size)
	p, operator, others := s.proxy, s.operator, s.others
	operator.beforeRestart = w.noteRefused
	w.prepare()
	audit := AuditFromNow()

	for step, index := range random.Perm(size)[:4] {
		how := random.IntN(5)
		others[1+step] = func() {
			// The server deletes an object that loses its last finalizer without looking at it again, so no guard holds
			// against a write that lands while the server is at that.
			if len(w.planned[index].GetFinalizers()) == 1 {
				p.serving.Lock()
				defer p.serving.Unlock()
			}
			w.disturb(how, index, once)
		}
	}
	restarts := seed%7 == 3
	if restarts {
		others[5] = func() { Expect(Cluster.RestartAPIServer()).To(Succeed()) }
	}

	removal := make(chan Removal, 1)
	expected, change := w.planned, random.IntN(6)
	if change == 1 || change == 2 {
		expected = w.second
	}
	changed := make(chan Removal, 1)
	others[6] = func() {
		r := <-removal
		switch change {
		case 0:
			r.Edit("suspend: true").Edit("suspend: false, timeout: 10m")
		case 1:
			r.Edit("%s", w.spec("b", mode))
		case 2:
			r.Delete()
			r = Removal{Object: Create(w.ns, "%s", Manifest(kind, w.ns, r.GetName(), w.spec("b", mode)))}
		}
		changed <- r
	}

	s.begin()
	first := NewRemoval(kind, w.ns, "%s", w.spec("a", mode))
	removal <- Removal{Object: Object{Unstructured: first.DeepCopy()}}
	var last Removal
	s.await(func(g Gomega) { g.Expect(changed).To(Receive(&last), "the removal has made too few writes") })
	var status Status
	s.await(func(g Gomega) {
		s.world.RLock()
		defer s.world.RUnlock()
		now := last.Now()
		status = StatusOf(now)
		if g.Expect(status.ObservedGeneration == now.GetGeneration() && status.Summary != nil).To(BeTrue(), "%s", status) {
			w.expectEnd(g, status, expected)
		}
		if !once && status.Is("Ready") && status.Summary.Pending == 0 {
			g.Expect(w.undone(expected)).To(BeEmpty())
		}
	})

	operator.kill()
	s.world.Lock()
	defer s.world.Unlock()
	if change != 1 && change != 2 {
		w.sacred = append(w.sacred, w.second...)
	}
	w.check(status, expected, once)
	if uses.backup {
		w.checkBackup(last, expected)
	}
	var written []string
	for _, write := range audit.Requests().Writes() {
		toBackup := uses.backup && write.ObjectRef.Resource == "secrets" && strings.HasPrefix(write.ObjectRef.Name, last.GetName()+"-")
		if write.ImpersonatedUser != nil && write.ObjectRef.Namespace == w.ns && !toBackup {
			written = append(written, write.ObjectRef.Name)
		}
	}
	Expect(written).To(HaveEach(MatchRegexp(`^[ab]\d+$`)))
	// A request that is on its way when the API server is killed may land and never be logged.
	unlogged := 0
	if restarts {
		unlogged = concurrency
	}
	missing := slices.DeleteFunc(slices.Clone(expected), func(o Object) bool { return w.disturbed[o.GetUID()] || slices.Contains(written, o.GetName()) })
	Expect(len(missing)).To(BeNumerically("<=", unlogged), "objects were changed without a write in the audit log, which has %v", written)
}
