package e2e

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"excise.dev/excise/api/v1alpha1"
	. "excise.dev/excise/test/support"
)

var _ = Describe("A run", func() {
	It("stays finished through restarts, re-applies and edits of tunable fields, and runs again for a new runID", func() {
		o := ConfigMap(ns, "x", hold)
		manifest := Manifest("FinalizerRemoval", ns, "once", fmt.Sprintf(`target: {%s, name: x}, %s`, cm, hold))
		Pipe(manifest, "apply", "-f", "-")
		r := Track(Existing("cleanup.excise.dev/v1alpha1", "FinalizerRemoval", ns, "once"))
		first := r.Ready("Completed")
		o.Patch(`{metadata: {%s}}`, hold)

		stopOperator()
		startOperator()
		Pipe(manifest, "apply", "-f", "-")
		for _, edit := range []string{"suspend: true", "suspend: false", "timeout: 1h", "maxTargets: 7", "mustMatch: true", "serviceAccountName: nobody", "ttlSecondsAfterFinished: 9999"} {
			status := r.Edit("%s", edit).Ready("Completed")
			Expect(status.Results).To(Equal(first.Results), edit)
			Expect(status.Conditions[0].ObservedGeneration).To(Equal(r.GetGeneration()))
		}
		Expect(o.Untouched()).To(BeTrue())

		r.Edit("runID: second, serviceAccountName: null").Ready("Completed")
		Expect(o.Finalizers()).To(BeEmpty())
	})

	It("records its plan first, and touches only what is planned and still selected at its turn", func() {
		Many(ns, 40)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, `%s, finalizers: [%s]`, bulk, Held)
		gate.Await(16)
		Expect(r.Status().Run.Plan).To(ConsistOf(HaveField("UIDs", HaveLen(40))))

		at := func(name string) Object { return Existing("v1", "ConfigMap", ns, name) }
		const like = "labels: {bulk: 'yes'}, finalizers: [" + Held + "]"
		at("cm-0037").Patch(`{metadata: {finalizers: null}}`).Delete()
		spared := []Object{
			ConfigMap(ns, "cm-0037", like), ConfigMap(ns, "created", like),
			at("kube-root-ca.crt").Patch(`{metadata: {%s}}`, like),
			at("cm-0000").Patch(`{metadata: {labels: {bulk: null}}}`), // Its write is on the way already.
			at("cm-0038").Patch(`{metadata: {labels: {bulk: null}}}`),
			at("cm-0039").Patch(`{metadata: {labels: {cleanup.excise.dev/protect: "true"}}}`),
		}
		gate.Open()
		r.Ready("Completed")
		status := r.Counts(36, 4, 0, 0)
		Expect(status.Run.Plan).To(BeEmpty())
		Expect(status.Outcomes()).To(And(HaveKeyWithValue("cm-0037", "Replaced"), HaveKeyWithValue("cm-0038", "Skipped"), HaveKeyWithValue("cm-0039", "Protected")))
		for _, o := range spared {
			Expect(o.Untouched()).To(BeTrue(), o.GetName())
		}
	})

	It("goes on after a crash with the same plan, and counts what it finds done as changed", func() {
		Many(ns, 40)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, `%s, finalizers: [%s]`, bulk, Held)
		gate.Await(16)
		crashOperator()
		gate.Open()
		Existing("v1", "ConfigMap", ns, "cm-0037").Patch(`{metadata: {finalizers: null}}`)
		Existing("v1", "ConfigMap", ns, "cm-0038").Patch(`{metadata: {finalizers: null}}`).Delete()
		unlabelled := Existing("v1", "ConfigMap", ns, "cm-0039").Patch(`{metadata: {labels: {bulk: null}}}`)
		later := ConfigMap(ns, "later", "labels: {bulk: 'yes'}, finalizers: ["+Held+"]")
		startOperator()
		r.Ready("Completed")
		r.Counts(39, 1, 0, 0)
		Expect(unlabelled.Untouched() && later.Untouched()).To(BeTrue())
	})

	It("is not widened by a plan that someone else wrote", func() {
		chosen, other := ConfigMap(ns, "chosen", hold, "labels: {bulk: 'yes'}"), ConfigMap(ns, "other", hold)
		foreign := ConfigMap(NewNamespace(), "foreign", hold, "labels: {bulk: 'yes'}")
		r := RemoveFinalizers(System, `target: {%s, namespace: %s, selector: {matchLabels: {bulk: 'yes'}}}, %s, suspend: true`, cm, ns, hold)
		r.Until(func(s Status) bool { return s.Reason() == "Suspended" })
		stopOperator()
		Kubectl("patch", "-n", System, "fr", r.GetName(), "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
			`{"status":{"run":{"plan":[{"namespace":%q,"uids":[%q,%q]},{"namespace":%q,"uids":[%q]}]}}}`,
			ns, chosen.GetUID(), other.GetUID(), foreign.GetNamespace(), foreign.GetUID()))
		startOperator()
		r.Edit("suspend: false").Ready("Completed")
		Expect(chosen.Finalizers()).To(BeEmpty())
		Expect(other.Untouched() && foreign.Untouched()).To(BeTrue())
	})

	DescribeTable("stops in mid-run", func(stop func(Removal), resumes bool) {
		Many(ns, 60)
		gate := NewGate(ns, "configmaps")
		r := RemoveFinalizers(ns, `%s, finalizers: [%s]`, bulk, Held)
		gate.Await(16)
		stop(r)
		Eventually(gate.Waiting.Load).Should(BeZero())
		gate.Open()
		Consistently(StillHeld).WithArguments(ns).Should(BeNumerically(">=", 60-16))
		if resumes {
			Expect(r.Status().Reason()).To(Equal("Suspended"))
			r.Edit("suspend: false").Ready("Completed")
			r.Counts(60, 0, 0, 0)
		}
	},
		Entry("when it is suspended, and goes on when it is not", func(r Removal) { r.Edit("suspend: true") }, true),
		Entry("when it is deleted", func(r Removal) { Expect(r.Delete().Exists()).To(BeFalse()) }, false),
	)

	It("shows progress with few status writes, one event and bounded results", func() {
		Many(ns, 600)
		Webhook("Validating", ns, "configmaps", func(*admissionv1.AdmissionRequest, <-chan struct{}) *admissionv1.AdmissionResponse {
			time.Sleep(100 * time.Millisecond)
			return nil
		})
		r := RemoveFinalizers(ns, `%s, finalizers: [%s], maxTargets: 600`, bulk, Held)
		Expect(r.Ready("Completed").Results).To(HaveLen(100))
		Expect(StillHeld(ns)).To(BeZero())
		history := observer.History(r)
		Expect(history).To(ContainElement(Satisfy(func(version *unstructured.Unstructured) bool {
			sum := StatusOf(version).Summary
			return sum != nil && sum.Changed > 0 && sum.Pending > 0
		})))
		Expect(len(history)).To(BeNumerically("<", 20))
		Eventually(events).WithArguments(r).Should(HaveLen(1))
		requests := audit.Requests().By(r).To("configmaps")
		Expect(requests.To("configmaps", "list")).To(HaveLen(2), "pages of 500")
		Expect(requests).To(HaveLen(602))
	})

	It("does not let one blocked object hold up the others, and lists it first", func() {
		Many(ns, 5)
		Webhook("Validating", ns, "configmaps", func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
			return &admissionv1.AdmissionResponse{Allowed: request.Name != "cm-0003"}
		})
		r := RemoveFinalizers(ns, `%s, finalizers: [%s]`, bulk, Held)
		r.Stalled("AdmissionDenied")
		Expect(r.Counts(4, 0, 0, 1).Results[0].Target.Name).To(Equal("cm-0003"))
	})

	It("changes nothing above maxTargets, and does not fire later until it is edited", func() {
		Many(ns, 3)
		r := RemoveFinalizers(ns, `%s, finalizers: [%s], maxTargets: 2`, bulk, Held)
		Expect(r.Stalled("TooManyTargets").Message()).To(mention("3 objects", "maxTargets is 2"))
		Existing("v1", "ConfigMap", ns, "cm-0000").Patch(`{metadata: {labels: null}}`)
		stopOperator()
		startOperator()
		Consistently(StillHeld).WithArguments(ns).Should(Equal(3))
		r.Edit("maxTargets: 3").Ready("Completed")
		Expect(StillHeld(ns)).To(Equal(1))
	})

	It("fails with mustMatch when there is nothing to remove, and stays so", func() {
		r := RemoveResources(ns, `target: {%s, name: x}, mustMatch: true`, cm)
		r.Stalled("NothingToRemove")
		o := ConfigMap(ns, "x")
		r.Patch(`{metadata: {labels: {poke: "yes"}}}`)
		Consistently(o.Untouched).Should(BeTrue())
	})

	It("gives a missing account ten seconds, then stalls, and finishes when the account arrives", func() {
		o := ConfigMap(ns, "x")
		r := RemoveResources(ns, `target: {%s, name: x}, serviceAccountName: late`, cm)
		r.Reconciling("ServiceAccountNotFound")
		status := r.Stalled("ServiceAccountNotFound")
		Expect(meta.FindStatusCondition(status.Conditions, "Stalled").LastTransitionTime.Sub(status.StartTime.Time)).To(BeNumerically(">=", 10*time.Second))
		Account(ns, "late", `{apiGroups: [""], resources: [configmaps], verbs: [get, delete]}`)
		r.Ready("Completed")
		Expect(o.Exists()).To(BeFalse())
	})

	It("gives up a cause that outlasts the timeout without a plan, even if no operator ran meanwhile", func() {
		o := ConfigMap(ns, "x")
		watched := RemoveResources(ns, `target: {%s, name: x}, serviceAccountName: late, timeout: 1s`, cm)
		Expect(watched.Stalled("ServiceAccountNotFound").Message()).To(mention("edit of the spec"))
		unwatched := RemoveResources(ns, `target: {%s, name: x}, serviceAccountName: late, timeout: 1h`, cm)
		unwatched.Reconciling("ServiceAccountNotFound")
		stopOperator()
		Kubectl("patch", "-n", ns, "rr", unwatched.GetName(), "--subresource=status", "--type=merge", "-p", `{"status":{"run":{"since":"2020-01-01T00:00:00.000000Z"}}}`)
		Account(ns, "late", `{apiGroups: [""], resources: [configmaps], verbs: [get, delete]}`)
		startOperator()
		Expect(unwatched.Stalled("ServiceAccountNotFound").Run.Abandoned).To(BeTrue())
		Consistently(o.Untouched).Should(BeTrue())
		watched.Edit("timeout: 1m").Ready("Completed")
	})

	It("as a dry run lets RBAC and admission answer, and changes nothing", func() {
		o, secret := ConfigMap(ns, "x", hold), Secret(ns, "s", "a")
		for _, r := range []Removal{
			RemoveFinalizers(ns, `target: {%s, name: x}, %s, dryRun: true`, cm, hold),
			RemoveFinalizers(ns, `target: {%s, name: x}, %s, dryRun: true, delete: {}, terminatingFor: 1h`, cm, hold),
			RemoveResources(ns, `target: {%s, name: x}, dryRun: true`, cm),
			RemoveKeys(ns, `target: {name: s}, keys: [a], deleteIfEmpty: true, dryRun: true`),
		} {
			Expect(r.Ready("DryRun").Only().Outcome).To(Equal(v1alpha1.OutcomePlanned))
			Expect(audit.Requests().By(r).Writes()).NotTo(BeEmpty())
		}
		Account(ns, "reader", `{apiGroups: [""], resources: [configmaps], verbs: [get]}`)
		Expect(RemoveResources(ns, `target: {%s, name: x}, dryRun: true, serviceAccountName: reader, timeout: 1s`, cm).Stalled("Forbidden").Message()).
			To(mention("may not delete configmaps"))
		Expect(o.Untouched() && secret.Untouched()).To(BeTrue())
		Policy(ns, "configmaps", "'frozen'")
		RemoveFinalizers(ns, `target: {%s, name: x}, %s, dryRun: true`, cm, hold).Stalled("AdmissionDenied")
	})

	It("as a dry run takes no credit for what someone else deletes", func() {
		claim := Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
		Pod(ns, "writer", "nodeName: away", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")
		r := RemoveFinalizers(ns, `target: {apiVersion: v1, kind: pvc, name: data}, finalizers: [kubernetes.io/pvc-protection], delete: {}, terminatingFor: 0s, dryRun: true`)
		r.Stalled("InUse")
		claim.Delete().Patch(`{metadata: {finalizers: null}}`)
		Expect(r.Ready("NothingToRemove").Only().Outcome).To(Equal(v1alpha1.OutcomeNotFound))
	})

	It("is deleted after its TTL, unless it failed or GitOps would bring it back", func() {
		with := func(metadata, spec string) Removal {
			r := RemoveResources(ns, `target: {%s, name: absent}, ttlSecondsAfterFinished: 0, suspend: true, %s`, cm, spec)
			r.Patch(`{metadata: {%s}}`, metadata)
			return r.Edit("suspend: false")
		}
		kept := []Removal{with(`labels: {kustomize.toolkit.fluxcd.io/name: app}`, ""), with(`annotations: {argocd.argoproj.io/tracking-id: app}`, "")}
		failed := with("", "mustMatch: true")
		Eventually(with("", "").Exists).Should(BeFalse())
		Eventually(with(`annotations: {argocd.argoproj.io/tracking-id: app, argocd.argoproj.io/hook: PostSync}`, "").Exists).Should(BeFalse())
		failed.Stalled("NothingToRemove")
		for _, r := range kept {
			Eventually(events).WithArguments(r).Should(haveOneThatMentions("Warning TTLIgnored", "would recreate it"))
			Expect(r.Exists()).To(BeTrue())
		}
	})
})
