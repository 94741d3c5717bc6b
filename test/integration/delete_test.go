package integration

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
	. "excise.dev/excise/test/support"
)

var _ = Describe("The typed DELETE", func() {
	const job = `apiVersion: batch/v1, kind: Job, spec: {template: {spec: {restartPolicy: Never, ` + Container + `}}}`
	core := func(kind string, more ...string) string {
		return "apiVersion: v1, kind: " + kind + ", " + strings.Join(more, ",")
	}
	var (
		statusGone     = v1alpha1.Deletion{Response: "Status", Outcome: "Deleted"}
		objectGone     = v1alpha1.Deletion{Response: "Object", Outcome: "Deleted"}
		objectStays    = v1alpha1.Deletion{Response: "Object", Outcome: "Terminating"}
		withoutOptions = v1alpha1.DeleteOptions{}
	)
	expectReply := func(o Object, how v1alpha1.DeleteOptions, want v1alpha1.Deletion) {
		GinkgoHelper()
		var reply kube.DeleteReply
		Eventually(func() (err error) { // A controller may write between the read and the delete.
			r, seen := read(o)
			reply, err = admin.Delete(Ctx, r, seen, how, false)
			return err
		}).Should(Succeed())
		Expect(reply).To(Equal(kube.DeleteReply{Deletion: want, Confirmed: want == statusGone}))
		Expect(o.Exists()).To(Equal(want == objectStays))
	}

	DescribeTable("reads the reply for", func(manifest string, want v1alpha1.Deletion) {
		expectReply(Create(ns, `{metadata: {name: x}, %s}`, manifest), withoutOptions, want)
	},
		Entry("a ConfigMap", core("ConfigMap"), statusGone),
		Entry("a Secret", core("Secret"), statusGone),
		Entry("Endpoints", core("Endpoints"), statusGone),
		Entry("a Node", core("Node"), statusGone),
		Entry("a Job, since a policy is always sent", job, statusGone),
		Entry("a ServiceAccount", core("ServiceAccount"), objectGone),
		Entry("a ResourceQuota", core("ResourceQuota"), objectGone),
		Entry("a PodTemplate", core("PodTemplate", "template: {spec: {"+Container+"}}"), objectGone),
		Entry("a Pod without a node", core("Pod", "spec: {"+Container+"}"), objectGone),
		Entry("a Pod on a node", core("Pod", "spec: {nodeName: away, "+Container+"}"), objectStays),
	)

	It("sees that a finalizer holds a ConfigMap, and that its contents hold a Namespace", func() {
		expectReply(ConfigMap(ns, "x", hold), withoutOptions, objectStays)
		expectReply(Namespace(ns), withoutOptions, objectStays)
	})

	It("sees that Kubernetes' own finalizers hold a claim, a foreground delete and an orphaning one", func() {
		for policy, o := range map[metav1.DeletionPropagation]Object{
			"Background": Create(ns, `{metadata: {name: x}, %s}`, core("PersistentVolumeClaim", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")),
			"Foreground": ConfigMap(ns, "x"),
			"Orphan":     Create(ns, `{metadata: {name: x}, %s}`, job),
		} {
			Eventually(func() (kube.DeleteReply, error) {
				r, seen := read(o)
				return admin.Delete(Ctx, r, seen, v1alpha1.DeleteOptions{PropagationPolicy: policy}, false)
			}).Should(Equal(kube.DeleteReply{Deletion: objectStays}), string(policy))
		}
	})

	It("reads a whole Job that was deleted with no policy, which orphans its Pods", func() {
		r, seen := read(Create(ns, `{metadata: {name: x}, %s}`, job))
		body, err := Cluster.Clientset.RESTClient().Delete().AbsPath("/apis/batch/v1/namespaces", ns, "jobs/x").DoRaw(Ctx)
		Expect(string(body), err).To(ContainSubstring(`"finalizers":["orphan"]`))
		Expect(kube.DecodeDeleteReply(r, seen, kube.Encoded{Bytes: body})).To(Equal(kube.DeleteReply{Deletion: objectStays}))
	})

	It("tells a custom kind called Status from a Status, whole or metadata-only", func() {
		_, group := CRD("Status")
		const manifest = `{apiVersion: %s/v1, kind: Status, status: Success, metadata: {name: %s, %s}}`
		expectReply(Create(ns, manifest, group, "free", ""), withoutOptions, statusGone)
		held := Create(ns, manifest, group, "held", hold)
		expectReply(held, withoutOptions, objectStays)

		r, seen := read(held)
		body, err := Cluster.Clientset.RESTClient().Delete().AbsPath("/apis", group, "v1/namespaces", ns, r.Resource, "held").DoRaw(Ctx)
		Expect(string(body), err).To(ContainSubstring(`"kind":"Status"`))
		Expect(kube.DecodeDeleteReply(r, seen, kube.Encoded{Bytes: body})).To(Equal(kube.DeleteReply{Deletion: objectStays}))
	})

	It("leaves the object in a dry run, after a change, and when the name has another uid", func() {
		o := ConfigMap(ns, "x")
		r, seen := read(o)
		Expect(admin.Delete(Ctx, r, seen, withoutOptions, true)).To(HaveField("Deletion", statusGone))
		o.Patch(`{metadata: {labels: {a: b}}}`)
		Expect(admin.Delete(Ctx, r, seen, withoutOptions, false)).Error().To(MatchError(kube.ErrStale))
		o.Delete()
		Expect(admin.Delete(Ctx, r, seen, withoutOptions, false)).To(HaveField("Outcome", v1alpha1.OutcomeNotFound))
		newer := ConfigMap(ns, "x")
		Expect(admin.Delete(Ctx, r, seen, withoutOptions, false)).To(HaveField("Outcome", v1alpha1.OutcomeReplaced))
		Expect(newer.Untouched()).To(BeTrue())
	})
})
