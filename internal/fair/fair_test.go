package fair

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

// TestLimiter runs on synctest's clock, so it waits for no real time.
func TestLimiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		l, hang := NewLimiter(2), make(chan struct{})
		flood := func(namespace string) *atomic.Int32 {
			var inFlight atomic.Int32
			for range 20 {
				go func() {
					release, err := l.Share(namespace).StartRequest(t.Context())
					g.Expect(err).NotTo(HaveOccurred())
					inFlight.Add(1)
					<-hang
					release()
				}()
			}
			synctest.Wait()
			return &inFlight
		}
		first := flood("a")
		g.Expect(first.Load()).To(BeEquivalentTo(2))
		time.Sleep(time.Minute)
		second := flood("b")
		g.Expect(second.Load()).To(BeEquivalentTo(2), "one tenant's hanging requests leave the active slots free")
		time.Sleep(time.Minute)
		g.Expect(first.Load()+second.Load()).To(BeEquivalentTo(2+2*overdueFactor), "requests that hang make room, up to a bound")
		close(hang)
		synctest.Wait()
		g.Expect(l.active.TryAcquire(2) && l.overdue.TryAcquire(2*overdueFactor)).To(BeTrue(), "every slot is given back")
	})
}

func TestTheRemovalsOfATenantTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		l := NewLimiter(2)
		take := func(namespace string) (end func(), waited time.Duration) {
			began := time.Now()
			end = l.Share(namespace).TakeTurn(t.Context())
			return end, time.Since(began)
		}
		endFirst, _ := take("a")
		endOther, waited := take("b")
		g.Expect(waited).To(BeZero(), "another tenant has a turn of its own")
		endOther()
		endSecond, waited := take("a")
		g.Expect(waited).To(Equal(timeSlice), "a turn that is held too long passes on")
		endFirst()
		time.AfterFunc(time.Millisecond, endSecond)
		endThird, waited := take("a")
		g.Expect(waited).To(Equal(time.Millisecond), "a turn passes on when it ends, and only once")
		endThird()
	})
}
