package engine_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
)

func manyKeys(o *item) {
	label(o)
	o.Data = map[string][]byte{"kept": nil}
	for i := range 129 {
		o.Data[fmt.Sprint("old-", i)] = nil
	}
}

// approveAndCrash has a run stored with its approval and none of its work, and ends the process.
func (h *host) approveAndCrash(removal v1alpha1.Removal, spec string) {
	h.apply(removal, spec+", dryRun: true")
	h.Expect(h.after(time.Second)).To(HavePrefix("Ready DryRun"))
	h.writes(failed, "")
	h.edit("dryRun: false, expectPlan: '" + h.status().PlanDigest + "'")
	h.Expect(h.after(2 * time.Second)).To(HavePrefix("Reconciling"))
	h.crash()
	h.writes(none, "")
}

func TestAnApprovalOfMoreKeysThanAResultShowsHoldsAcrossARestart(t *testing.T) {
	const spec = "target: {" + selected + "}, keys: ['old-*']"
	simulate(t, func(h *host) {
		secret := h.cluster.add("Secret", "shop", "wide", manyKeys)
		h.approveAndCrash(&v1alpha1.SecretKeyRemoval{}, spec)
		h.start()
		h.Expect(h.after(time.Minute)).To(Equal("Ready Completed 1/0/0/0"))
		h.Expect(h.cluster.now(secret).Data).To(HaveLen(1))
	})
	simulate(t, func(h *host) {
		secret := h.cluster.add("Secret", "shop", "wide", manyKeys)
		h.approveAndCrash(&v1alpha1.SecretKeyRemoval{}, spec)
		h.cluster.edit(secret, func(o *item) { o.Data["old-and-unapproved"] = nil })
		h.start()
		h.Expect(h.after(time.Minute)).To(Equal("Stalled PlanChanged 0/0/0/1"))
		h.Expect(h.cluster.now(secret).Data).To(HaveLen(131))
	})
}

func TestAListThatFailsDoesNotChangeAnApprovedPlan(t *testing.T) {
	simulate(t, func(h *host) {
		h.many(2, hold)
		h.apply(&v1alpha1.FinalizerRemoval{}, container+", dryRun: true")
		h.Expect(h.after(time.Second)).To(Equal("Ready DryRun 3/0/0/0"))
		until := time.Now().Add(20 * time.Second)
		h.cluster.script = func(r *http.Request) fault {
			if strings.HasSuffix(r.URL.Path, "/configmaps") && time.Now().Before(until) {
				return failed
			}
			return none
		}
		h.edit("dryRun: false, expectPlan: '" + h.status().PlanDigest + "'")
		h.Expect(h.after(15 * time.Second)).To(Equal("Reconciling APIUnavailable"))
		h.Expect(h.after(2 * time.Minute)).To(Equal("Ready Completed 3/0/0/0"))
	})
}
