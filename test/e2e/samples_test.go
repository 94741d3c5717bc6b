package e2e

import (
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// applySample applies a sample with "shop" as the test's namespace, and returns its removals.
func applySample(name string) []Removal {
	GinkgoHelper()
	manifests := strings.ReplaceAll(readFile("config/samples/"+name+".yaml"), "namespace: shop", "namespace: "+ns)
	Pipe(manifests, "apply", "-f", "-")
	var removals []Removal
	for _, o := range Parse(manifests) {
		if slices.Contains(Kinds, o.GetKind()) {
			removals = append(removals, Track(Object{Unstructured: o}))
		}
	}
	return removals
}

// make demo applies the other samples.
var _ = Describe("The sample", func() {
	It("previews a cleanup and then runs it", func() {
		failed, running := Pod(ns, "failed"), Pod(ns, "running")
		Kubectl("patch", "-n", ns, "pod/failed", "--subresource=status", "-p", `{"status":{"phase":"Failed"}}`)
		r := applySample("preview-cleanup")[0]
		Expect(r.Ready("DryRun").Outcomes()).To(Equal(map[string]string{"failed": "Planned"}))
		Expect(failed.Exists()).To(BeTrue())
		r.Edit("dryRun: false").Ready("Completed")
		Expect(failed.Exists()).To(BeFalse())
		Expect(running.Untouched()).To(BeTrue())
	})

	It("clears everything that an uninstalled operator left", func() {
		crd, other := CRDIn("pond.example.com", "Pond"), NewNamespace()
		for _, namespace := range []string{ns, other} {
			Create(namespace, `{apiVersion: pond.example.com/v1, kind: Pond, metadata: {name: north, finalizers: [pond.example.com/drain]}}`)
		}
		peers := ConfigMap(other, "peers", "finalizers: [pond.example.com/keep, test.example.com/hold]")
		for _, r := range applySample("uninstalled-operator") {
			r.Ready("Completed")
		}
		Expect(crd.Exists()).To(BeFalse())
		Expect(peers.Finalizers()).To(ConsistOf("test.example.com/hold"))
	})

	It("strips a dead finalizer from what has been stuck for long enough", func() {
		claim := Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, finalizers: [backup.example.com/snapshot]},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`).Delete()
		r := applySample("dead-finalizer-rule")[0]
		Expect(r.Counts(0, 0, 1, 0).Only().Message).To(mention(claim.GetDeletionTimestamp().Add(10 * time.Minute).UTC().Format(time.RFC3339)))
		r.Edit("terminatingFor: 1s").Counts(1, 0, 0, 0)
		Eventually(claim.Exists).Should(BeFalse())
	})

	It("deletes preview namespaces once they are old enough", func() {
		preview := Namespace(NewNamespace("environment: preview"))
		r := applySample("old-preview-namespaces")[0]
		Expect(r.Counts(0, 0, 1, 0).Only().Message).To(mention(preview.Now().GetCreationTimestamp().Add(7 * 24 * time.Hour).UTC().Format(time.RFC3339)))
		r.Edit("target: {olderThan: 1s}, notice: 1s").Counts(1, 0, 0, 0)
		Expect(preview.Exists()).To(BeFalse())
		Expect(Namespace(ns).Now().GetDeletionTimestamp()).To(BeNil())
	})

	It("brings its own account along in the same apply", func() {
		ConfigMap(ns, "legacy")
		applySample("own-account")[0].Ready("Completed")
	})
})
