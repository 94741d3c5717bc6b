package faults

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

// mishap is what happens to one write.
type mishap struct {
	fault fault
	// kills ends the operator before the server sees the write or, without a fault, once it has answered.
	kills bool
}

var mishaps = map[string]mishap{
	"the operator is killed after": {none, true},
	"the reply is lost to":         {replyLost, false},
	"the server fails":             {serverError, false},
}

// atEveryWrite runs a removal again and again, with the mishap at its first write, then at its second, until one run
// has too few. To be killed after one write is to be killed before the next. Each start makes the objects and the
// removal, and returns what must hold at the moment of the mishap, and what must at the end.
func atEveryWrite(m mishap, start func(ns string) (r Removal, during func(), after func(Status))) {
	p := newProxy()
	operator := supervise(p)
	for at := int32(1); ; at++ {
		By(fmt.Sprint("write ", at))
		var writes atomic.Int32
		ns, begun := NewNamespace(), make(chan func(), 1)
		p.follow(func(req request) (fault, func()) {
			if req.Method == http.MethodGet || req.status || req.URL.Query().Has("dryRun") || !strings.Contains(req.URL.Path, ns) ||
				strings.Contains(req.URL.Path, "/events") || writes.Add(1) != at {
				return none, nil
			}
			return m.fault, func() {
				defer GinkgoRecover()
				if m.kills {
					operator.kill()
				}
				(<-begun)()
			}
		})
		r, during, after := start(ns)
		begun <- during
		var status Status
		Eventually(func(g Gomega) {
			operator.ensure()
			status = r.Status()
			g.Expect(status.Is("Ready") && status.Summary.Pending == 0).To(BeTrue(), "%s", status)
			if status.CompletionTime == nil { // A standing rule is Ready before it has begun.
				g.Expect(unfinished(ns)).To(BeEmpty())
			}
		}).Should(Succeed())
		r.Delete()
		after(status)
		if writes.Load() < at {
			Expect(at).To(BeNumerically(">", 4), "the writes were not seen")
			return
		}
	}
}

func secretsIn(ns string) []corev1.Secret {
	var list corev1.SecretList
	Expect(Admin.List(Ctx, &list, client.InNamespace(ns))).To(Succeed())
	return list.Items
}

// unfinished names the Secrets that have the doomed key, or are staged copies.
func unfinished(ns string) (names []string) {
	for _, secret := range secretsIn(ns) {
		if secret.Data["doomed"] != nil || secret.Type == v1alpha1.SecretTypeStaged {
			names = append(names, secret.Name)
		}
	}
	return names
}

var _ = Describe("Undo:", func() {
	It("a standing rule's copies are of one run when the operator is killed before it has stored a status", func() {
		p := newProxy()
		p.follow(func(req request) (fault, func()) {
			if req.status {
				return serverError, nil
			}
			return none, nil
		})
		operator, ns := supervise(p), NewNamespace()
		Secret(ns, "before", "doomed", "kept")
		r := RemoveKeys(ns, "mode: Continuous, target: {all: true}, keys: [doomed], backup: {}")
		time.Sleep(2 * time.Second) // Runs are told apart by the second in which they began.
		operator.kill()
		Secret(ns, "after", "doomed", "kept")
		p.follow(func(request) (fault, func()) { return none, nil })
		operator.ensure()
		Eventually(unfinished).WithArguments(ns).Should(BeEmpty())
		Expect(Excise("restore", "skr/"+r.GetName(), "-n", ns, "--dry-run").Exits(0).Stdout).To(And(ContainSubstring("/before:"), ContainSubstring("/after:")))
	})

	for name, m := range mishaps {
		It("no object is changed without its stored copy when "+name+" any write of a backup", func() {
			atEveryWrite(m, func(ns string) (Removal, func(), func(Status)) {
				// Four are copied from a list. The last takes a second write, and is copied again for that.
				objects := []Object{Secret(ns, "a", "doomed", "kept"), Secret(ns, "b", "doomed", "kept"), Secret(ns, "c", "doomed", "kept"), Secret(ns, "d", "doomed")}
				r := RemoveKeys(ns, "target: {all: true}, keys: [doomed], deleteIfEmpty: true, backup: {}")
				restore := func(flag string) Ran { return Excise("restore", "skr/"+r.GetName(), "-n", ns, flag) }
				return r, func() {
						var changed []string
						for _, o := range objects {
							if !o.Untouched() {
								changed = append(changed, o.GetName())
							}
						}
						if len(changed) > 0 {
							preview := restore("--dry-run").Exits(0).Stdout
							for _, name := range changed {
								Expect(preview).To(MatchRegexp(`/%s: .*key:doomed`, name))
							}
						}
					}, func(status Status) {
						Expect(status.Outcomes()).To(Equal(map[string]string{"a": "Removed", "b": "Removed", "c": "Removed", "d": "Deleted"}), "%s", status)
						Expect(status.Results).To(HaveLen(len(objects)))
						restore("--yes").Exits(0)
						for _, o := range objects {
							Expect(Essence(o.Now())).To(Equal(Essence(o.Unstructured)))
						}
					}
			})
		})

		for _, mode := range []string{"Once", "Continuous"} {
			It(fmt.Sprintf("no remaining key is lost in mode %s when %s any write of a replacement", mode, name), func() {
				atEveryWrite(m, func(ns string) (Removal, func(), func(Status)) {
					secret := Create(ns, "%s", SecretManifest("app", "immutable: true", "doomed", "kept"))
					r := RemoveKeys(ns, "mode: %s, target: {name: app}, keys: [doomed], ifImmutable: Replace", mode)
					return r, func() {
							secrets := secretsIn(ns)
							Expect(secrets).To(ContainElement(HaveField("Data", HaveKeyWithValue("kept", []byte(Marker+"/kept")))))
							for _, other := range secrets {
								if other.UID != secret.GetUID() {
									Expect(fmt.Sprintf("%s %s", other.Data, other.Annotations)).NotTo(ContainSubstring("/doomed"))
								}
							}
						}, func(status Status) {
							Expect(unfinished(ns)).To(BeEmpty())
							Expect(secret.Now().Object).To(And(HaveKeyWithValue("immutable", true),
								HaveKeyWithValue("data", map[string]any{"kept": base64.StdEncoding.EncodeToString([]byte(Marker + "/kept"))})))
							if mode == "Once" {
								Expect(status.Only().Outcome).To(Equal(v1alpha1.OutcomeRemoved), "%s", status)
							}
						}
				})
			})
		}
	}

	It("a run that is killed in its middle names every object once in its record and in its backup", func() {
		const size = 130
		ns, p := NewNamespace(), newProxy()
		operator := supervise(p)
		Many(ns, size)
		var writes atomic.Int32
		p.follow(func(req request) (fault, func()) {
			if req.write && strings.Contains(req.URL.Path, "/configmaps/") && writes.Add(1) == size/2 {
				return none, operator.kill
			}
			return none, nil
		})
		r := RemoveFinalizers(ns, "target: {apiVersion: v1, kind: ConfigMap, selector: {matchLabels: {bulk: 'yes'}}}, finalizers: [%s], maxTargets: %d, backup: {}", Held, size)
		r.Until(func(s Status) bool {
			operator.ensure()
			return s.Is("Ready")
		})
		var shown v1alpha1.FinalizerRemovalList
		Excise("show", "fr/"+r.GetName(), "-n", ns, "-o", "json").Exits(0).Decode(&shown)
		recorded := Status{RemovalStatus: shown.Items[0].Status}
		Expect(recorded.Results).To(HaveLen(size))
		Expect(recorded.Outcomes()).To(And(HaveLen(size), HaveEach("Removed")))
		Expect(Excise("restore", "fr/"+r.GetName(), "-n", ns, "--yes").Exits(0).Stdout).To(HaveSuffix("%d objects: %[1]d Restored\n", size))
		Expect(StillHeld(ns)).To(Equal(size))
	})

	DescribeTable("a Secret that cannot be created again for a long time is not given up", func(mode string) {
		ns, p := NewNamespace(), newProxy()
		supervise(p)
		secret := Create(ns, "%s", SecretManifest("app", "immutable: true", "doomed", "kept"))
		var deleted atomic.Bool
		p.follow(func(req request) (fault, func()) {
			if req.Method == http.MethodDelete && len(SecretsLabelled(ns, v1alpha1.StagedLabel)) > 0 {
				deleted.Store(true)
			}
			if req.Method == http.MethodPost && req.impersonated && deleted.Load() && !req.URL.Query().Has("dryRun") {
				return serverError, nil
			}
			return none, nil
		})
		r := RemoveKeys(ns, "mode: %s, target: {name: app}, keys: [doomed], ifImmutable: Replace", mode)
		blocked := r.Counts(0, 0, 0, 1).Only()
		staged := SecretsLabelled(ns, v1alpha1.StagedLabel)[0].Name
		Expect(blocked.Message).To(ContainSubstring("remaining keys are in Secret " + ns + "/" + staged))
		Expect(Excise("restore", "secret/"+staged, "-n", ns, "--dry-run").Exits(0).Stdout).To(ContainSubstring("/app: create, with key:kept\n"))
		Expect(RemoveResources(ns, "target: {apiVersion: v1, kind: Secret, all: true}").Ready("NothingToRemove").Results).To(BeEmpty())

		p.follow(func(request) (fault, func()) { return none, nil })
		Expect(r.Counts(1, 0, 0, 0).Only().Removed).To(ConsistOf("doomed"))
		Expect(unfinished(ns)).To(BeEmpty())
		Expect(secret.Now().Object["data"]).To(HaveKey("kept"))
	},
		Entry(nil, "Once"),
		Entry(nil, "Continuous"),
	)
})
