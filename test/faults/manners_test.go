package faults

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = Describe("With a struggling API server, the operator", func() {
	var (
		w *world
		p *proxy
	)
	BeforeEach(func() {
		w, p = newWorld("ResourceRemoval", 10, features{}), newProxy()
		supervise(p)
	})

	It("waits as long as Retry-After says", func() {
		var (
			mu       sync.Mutex
			arrivals []time.Time
		)
		p.follow(func(req request) (fault, func()) {
			mu.Lock()
			defer mu.Unlock()
			if req.write && strings.HasSuffix(req.URL.Path, "/a0") {
				if arrivals = append(arrivals, time.Now()); len(arrivals) < 5 {
					return throttled, nil
				}
			}
			return none, nil
		})
		NewRemoval(w.kind, w.ns, "%s", w.spec("a", "Once")).Ready("Completed")
		mu.Lock()
		defer mu.Unlock()
		Expect(arrivals).To(HaveLen(5))
		for i := range 4 {
			Expect(arrivals[i+1].Sub(arrivals[i])).To(BeNumerically(">=", time.Second))
		}
	})

	It("acts on no part of a list that was cut short", func() {
		p.follow(func(req request) (fault, func()) {
			if req.continues {
				return expired, nil
			}
			return none, nil
		})
		NewRemoval(w.kind, w.ns, "%s, timeout: 2s", w.spec("a", "Once")).Stalled("APIUnavailable")
		Expect(w.planned).To(HaveEach(HaveField("Untouched()", true)))
	})

	It("catches up on what a watch missed once its resourceVersion has expired", func() {
		r := NewRemoval(w.kind, w.ns, "%s", w.spec("b", "Continuous"))
		held := w.create("b9", "none", 0).Patch(`{metadata: {labels: {group: b}, finalizers: [%s]}}`, kept)
		r.Counts(3, 0, 1, 0)

		var down, tooOld atomic.Bool
		down.Store(true)
		p.follow(func(req request) (fault, func()) {
			switch {
			case !req.impersonated:
			case down.Load():
				return serverError, nil
			case req.watch && tooOld.CompareAndSwap(false, true):
				return expired, nil
			}
			return none, nil
		})
		p.breakWatches()
		r.Reconciling("APIUnavailable")
		held.Patch(`{metadata: {finalizers: null}}`)
		missed := w.create("b10", "b", 0)
		down.Store(false)
		Expect(r.Counts(5, 0, 0, 0).Reason()).To(Equal("Watching"))
		Expect(tooOld.Load() && gone(missed)).To(BeTrue())
	})

	It("says so when every watch ends in an error, and recovers", func() {
		p.follow(func(req request) (fault, func()) {
			if req.watch && req.impersonated {
				return expired, nil
			}
			return none, nil
		})
		r := NewRemoval(w.kind, w.ns, "%s", w.spec("a", "Continuous"))
		Expect(r.Reconciling("APIUnavailable").Message()).To(ContainSubstring("ends each watch"))
		p.follow(func(request) (fault, func()) { return none, nil })
		r.Counts(10, 0, 0, 0)
	})

	It("does not force a namespace, or stall at once, while one of its kinds cannot be listed", func() {
		p.follow(func(req request) (fault, func()) {
			if strings.HasSuffix(req.URL.Path, "/podtemplates") {
				return serverError, nil
			}
			return none, nil
		})
		empty := NewNamespace()
		UnavailableAPI(empty)
		r := RemoveFinalizers(System, `target: {apiVersion: v1, kind: ns, name: %s}, finalizers: [kubernetes]`, empty)
		r.Reconciling("APIUnavailable")
		Expect(Namespace(empty).Exists()).To(BeTrue())
		p.follow(func(request) (fault, func()) { return none, nil })
		r.Ready("Completed")
	})

	It("does not finish a preview that was interrupted", func() {
		stuck := NewNamespace()
		Many(stuck, 20)
		Namespace(stuck).Delete()
		Kubectl("wait", "--for=condition=NamespaceFinalizersRemaining", "namespace/"+stuck, "--timeout=90s")
		var once sync.Once
		removal := make(chan Removal, 1)
		p.follow(func(req request) (fault, func()) {
			defer GinkgoRecover()
			if !req.write || !req.impersonated {
				return none, nil
			}
			once.Do(func() { (<-removal).Edit("timeout: 6m") })
			return slow, nil
		})
		r := RemoveFinalizers(System, `target: {apiVersion: v1, kind: ns, name: %s}, finalizers: ["*"], includeContents: true, dryRun: true`, stuck)
		removal <- Removal{Object: Object{Unstructured: r.DeepCopy()}}
		Expect(r.Ready("DryRun").Summary.Changed).To(BeEquivalentTo(21))
	})

	It("does not run again when it is suspended just as its last status is written", func() {
		var (
			once  sync.Once
			newer Object
		)
		removal := make(chan Removal, 1)
		p.follow(func(req request) (fault, func()) {
			defer GinkgoRecover()
			if req.status && len(w.undone(w.planned)) == 0 {
				once.Do(func() {
					newer = w.create("a0", "a", 0)
					(<-removal).Edit("suspend: true")
				})
			}
			return none, nil
		})
		r := NewRemoval(w.kind, w.ns, "%s", w.spec("a", "Once"))
		removal <- Removal{Object: Object{Unstructured: r.DeepCopy()}}
		r.Until(func(s Status) bool { return s.ObservedGeneration == 2 })
		r.Edit("suspend: false").Ready("Completed")
		r.Counts(10, 0, 0, 0)
		once.Do(func() { Fail("the last status was never written") })
		Expect(newer.Untouched()).To(BeTrue())
	})
})
