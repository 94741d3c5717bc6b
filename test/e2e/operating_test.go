package e2e

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

// token tells replicas apart, which share an account.
func token(e auditv1.Event) string {
	return strings.Join(e.User.Extra["authentication.kubernetes.io/credential-id"], ",")
}

var _ = Describe("Operating Excise", func() {
	It("serves metrics only to a client that may read them", func() {
		code, _ := getMetrics("made-up")
		Expect(code).To(Equal(http.StatusUnauthorized))
		token, err := Cluster.Token(ns, "default")
		Expect(err).NotTo(HaveOccurred())
		code, _ = getMetrics(token)
		Expect(code).To(Equal(http.StatusForbidden))
	})

	It("counts objects, stalls and runs, in series that the sample alerts use and that name nothing", func() {
		deleted := metric(`excise_objects_total{kind="ResourceRemoval",outcome="Deleted"}`)
		runs := metric(`excise_run_duration_seconds_count{kind="ResourceRemoval",reason="Completed"}`)
		stalls := metric(`excise_stalled_removals{kind="ResourceRemoval",reason="Protected"}`)
		Eventually(stalls).Should(BeZero())
		deletedBefore, runsBefore := deleted(), runs()
		o := ConfigMap(ns, "x", `labels: {cleanup.excise.dev/protect: "true"}`)
		r := RemoveResources(ns, "target: {%s, name: x}", cm)
		Eventually(stalls).Should(BeEquivalentTo(1))
		o.Patch(`{metadata: {labels: null}}`)
		r.Ready("Completed")
		Eventually(stalls).Should(BeZero())
		Expect(deleted() - deletedBefore).To(BeEquivalentTo(1))
		Expect(runs() - runsBefore).To(BeEquivalentTo(1))

		all := scrape()
		Expect(all).NotTo(Or(mention(ns), mention(r.GetName())))
		used := regexp.MustCompile(`\b(excise|leader_election|controller_runtime)_\w+`).FindAllString(readFile("config/prometheus/alerts.yaml"), -1)
		Expect(used).NotTo(BeEmpty())
		for _, name := range used {
			Expect(all).To(mention("\n" + name))
		}
	})

	It("lets a change be traced to its removal, in the log and in the audit log", func() {
		o := ConfigMap(ns, "x", hold)
		r := RemoveFinalizers(ns, "target: {%s, name: x}, %s", cm, hold)
		r.Ready("Completed")
		const account = "system:serviceaccount:" + System + ":excise-editor"
		type change struct{ Level, Kind, Removal, Account, Object, UID string }
		var logged []change
		for line := range strings.Lines(operator.Log()) {
			var entry change
			if json.Unmarshal([]byte(line), &entry) == nil && entry.UID == string(o.GetUID()) {
				logged = append(logged, entry)
			}
		}
		Expect(logged).To(ConsistOf(change{"INFO", "FinalizerRemoval", ns + "/" + r.GetName(), account, "ConfigMap " + ns + "/x", string(o.GetUID())}))
		Expect(audit.Requests().To("configmaps").Writes()).To(ConsistOf(And(
			HaveField("User.Username", "system:serviceaccount:"+System+":excise"), HaveField("ImpersonatedUser.Username", account),
			HaveField("UserAgent", mention("FinalizerRemoval "+ns+"/"+r.GetName()+" "+string(r.GetUID()))))))
		Expect(r.Now().GetManagedFields()).To(ContainElement(And(HaveField("Manager", "excise"), HaveField("Subresource", "status"),
			HaveField("Operation", metav1.ManagedFieldsOperationApply))))
	})

	DescribeTable("has a second replica take over in mid-run", func(end func(*localcluster.Operator)) {
		Many(ns, 60)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, `%s, finalizers: [%s]`, bulk, Held)
		gate.Await(16)
		leader := operator
		leaderToken, since := token(audit.Requests().By(r)[0]), AuditFromNow()
		startOperator()
		standby := func() Requests {
			return since.Requests().Where(func(e auditv1.Event) bool { return token(e) != leaderToken })
		}
		Eventually(func() int { return len(standby().To("leases", "get")) }).Should(BeNumerically(">=", 2), "it asks for the lease, waits, and asks again")
		Expect(append(standby().By(r), standby().Writes()...).Lines()).To(BeEmpty(), "a replica that stands by does nothing")
		end(leader)
		gate.Open()
		r.Ready("Completed")
		r.Counts(60, 0, 0, 0)
		Expect(StillHeld(ns)).To(BeZero())
	},
		Entry("when the leader is killed", (*localcluster.Operator).Kill),
		Entry("when the leader stops cleanly on SIGTERM", func(leader *localcluster.Operator) { Expect(leader.Terminate()).To(Succeed()) }),
	)

	It("prints its version, and says what is wrong with how it was started", func() {
		run := func(args ...string) string {
			cmd := exec.Command(filepath.Join(Cluster.Root, "bin/excise"), args...)
			cmd.Env = []string{}
			out, _ := cmd.CombinedOutput()
			return string(out)
		}
		Expect(run("--version")).To(MatchRegexp(`^excise \S+\n$`))
		Expect(run()).To(mention("POD_NAMESPACE is not set"))
		Expect(run("--leader-elect", "false")).To(mention("--flag=false"))
	})
})
