package clients

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	. "excise.dev/excise/test/support"
)

// kustomization is a Flux Kustomization with a GitRepository of the same name. The test stands in for source-controller.
type kustomization struct{ Object }

func newKustomization(name, spec string, manifests ...string) kustomization {
	GinkgoHelper()
	Create(ns, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: %s}, spec: {interval: 1h, url: "https://git.example.com/app"}}`, name)
	k := kustomization{Create(ns, `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s},
		spec: {interval: 1h, timeout: 10m, prune: true, wait: true, sourceRef: {kind: GitRepository, name: %[1]s}, %s}}`, name, spec)}
	DeferCleanup(k.Patch, `{spec: {suspend: true}}`)
	k.commit(manifests...)
	return k
}

// commit publishes a new revision.
func (k kustomization) commit(manifests ...string) {
	GinkgoHelper()
	var artifact bytes.Buffer
	compressed := gzip.NewWriter(&artifact)
	archive := tar.NewWriter(compressed)
	files := fstest.MapFS{"all.yaml": {Data: []byte(strings.Join(manifests, "\n---\n")), Mode: 0o644}}
	Expect(errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())).To(Succeed())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(artifact.Bytes()) }))
	DeferCleanup(server.Close)
	sum := sha256.Sum256(artifact.Bytes())
	Kubectl("patch", "-n", ns, "gitrepository", k.GetName(), "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status":{"artifact":{"url":%q,"path":"app.tar.gz","revision":"main@sha1:%x","digest":"sha256:%x","lastUpdateTime":%q}}}`,
		server.URL, sum[:20], sum, time.Now().UTC().Format(time.RFC3339)))
}

// sync asks for a sync, as flux reconcile does, and waits for its end.
func (k kustomization) sync() {
	GinkgoHelper()
	request := Unique("sync")
	k.Patch(`{metadata: {annotations: {reconcile.fluxcd.io/requestedAt: %s}}}`, request)
	Eventually(func() (string, error) {
		handled, _, err := unstructured.NestedString(k.Now().Object, "status", "lastHandledReconcileAt")
		return handled, err
	}).Should(Equal(request))
}

// ready returns the condition Ready as "Reason: message".
func (k kustomization) ready() string {
	s := StatusOf(k.Now())
	if s.Reason() == "" {
		return ""
	}
	return s.Reason() + ": " + s.Message()
}

var _ = Describe("Flux", Ordered, ContinueOnFailure, func() {
	const succeeded = "ReconciliationSucceeded"
	configMap := func(name string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}", name, ns)
	}

	BeforeAll(func() {
		crds := filepath.Join(*clients, "flux-crds")
		Kubectl("create", "-f", crds)
		Kubectl("wait", "--for=condition=Established", "--timeout=90s", "-f", crds)
		cmd := exec.Command(inCheckout("bin/kustomize-controller"), "--metrics-addr=0", "--health-addr=127.0.0.1:0", "--requeue-dependency=1s")
		cmd.Env = []string{"KUBECONFIG=" + Cluster.Kubeconfig, "TMPDIR=" + GinkgoT().TempDir()} // It purges its TMPDIR.
		flux, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { flux.Kill().Wait("1m") })
	})

	It("holds back what depends on a removal until the object is gone", func() {
		held, next := ConfigMap(ns, "old", "finalizers: [test.example.com/hold]"), Existing("v1", "ConfigMap", ns, "new")
		newKustomization("cleanup", "", removalOf("old"))
		app := newKustomization("app", "dependsOn: [{name: cleanup}]", configMap("new"))
		Eventually(func() bool { return held.Now().GetDeletionTimestamp() != nil }).Should(BeTrue())
		Eventually(app.ready).Should(HavePrefix("DependencyNotReady"))
		Consistently(next.Exists, "6s").Should(BeFalse()) // Flux looks every five seconds.
		held.Patch(`{metadata: {finalizers: null}}`)
		Eventually(next.Exists).Should(BeTrue())
	})

	It("fails long before its timeout on a stalled removal", func() {
		ConfigMap(ns, "x", protect)
		Eventually(newKustomization("cleanup", "", removalOf("x")).ready).Should(And(HavePrefix("HealthCheckFailed"), ContainSubstring("failed early")))
	})

	It("starts no second run at a sync, keeps a removal past its TTL, and prunes it with its commit", func() {
		ConfigMap(ns, "x")
		k := newKustomization("cleanup", "", strings.Replace(removalOf("x"), "spec: {", "spec: {ttlSecondsAfterFinished: 0, ", 1))
		Eventually(k.ready).Should(HavePrefix(succeeded))
		again := ConfigMap(ns, "x")
		k.sync()
		Consistently(again.Untouched).Should(BeTrue())
		Expect(removal("x").Status().Warnings).To(ContainElement(ContainSubstring("Flux tracks")))
		k.commit(configMap("other"))
		Eventually(removal("x").Exists).Should(BeFalse())
		Expect(again.Untouched()).To(BeTrue())
	})

	It("gives a tenant's removal the tenant's reach and no more", func() {
		Create(ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}`)
		Kubectl("create", "rolebinding", "tenant", "-n", ns, "--clusterrole=edit", "--serviceaccount="+ns+":tenant")
		own, foreign := ConfigMap(ns, "own"), ConfigMap(NewNamespace(), "foreign")
		k := newKustomization("tenant", "serviceAccountName: tenant", removalOf("own"))
		Eventually(k.ready).Should(HavePrefix(succeeded))
		Expect(own.Exists()).To(BeFalse())

		reach := "target: {" + cm + ", name: foreign, namespace: " + foreign.GetNamespace() + "}"
		k.commit(Manifest("ResourceRemoval", System, "reach", reach))
		Eventually(k.ready).Should(ContainSubstring("forbidden"))
		k.commit(Manifest("ResourceRemoval", ns, "reach", reach))
		Eventually(removal("reach").Exists).Should(BeTrue())
		removal("reach").Stalled("NotAllowed")
		Expect(foreign.Untouched()).To(BeTrue())
	})

	It("releases a brake that kubectl set, as the warning says, and never one that the plugin set", func() {
		k := newKustomization("rule", "", strings.Replace(removalOf("x"), "spec: {", "spec: {mode: Continuous, ", 1))
		Eventually(k.ready).Should(HavePrefix(succeeded))
		k.Patch(`{spec: {wait: false}}`) // A suspended rule is not Ready.
		suspended := func() (bool, error) {
			value, _, err := unstructured.NestedBool(removal("x").Now().Object, "spec", "suspend")
			return value, err
		}
		byKubectl := func() []string {
			out, err := run(filepath.Join(Cluster.Bin, "kubectl"), "patch", "-n", ns, "rr/x", "--type=merge", "-p", `{"spec":{"suspend":true}}`)
			Expect(out, err).To(ContainSubstring("the next Flux sync takes spec.suspend off"))
			_, advice, _ := strings.Cut(out, "kubectl excise ")
			advice, _, _ = strings.Cut(advice, "\n")
			return strings.Fields(advice)
		}
		byKubectl()
		k.sync()
		Expect(suspended()).To(BeFalse())

		for _, brake := range []func() []string{func() []string { return []string{"suspend", "-n", ns, "rr/x"} }, byKubectl} {
			Excise(brake()...).Exits(0)
			removal("x").Until(func(s Status) bool { return s.Reason() == "Suspended" })
			target := ConfigMap(ns, "x")
			k.sync()
			Expect(suspended()).To(BeTrue())
			Consistently(target.Untouched).Should(BeTrue())
			Excise("resume", "-n", ns, "rr/x").Exits(0)
			Eventually(target.Exists).Should(BeFalse())
		}
	})
})
