package controllers

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// product is a real operator, installed from its own manifests.
type product struct {
	name, manifest, domain, namespace, deployment string
	// program is in the checkout or in the folder of controllers.
	program func() string
	// args keep it off fixed ports. Outside a Pod, neither finds a namespace for its Lease.
	args []string
	// bindings are its ClusterRoleBindings.
	bindings []string
	// use makes, in a namespace, an object that it finalizes. That object manages the other one, which is in default.
	use func(namespace string) (finalized, managed Object)
	// obstruct keeps the running controller from finishing, until the function that it returns is called.
	obstruct func(finalized, managed Object) (mend func())
	// complaint is what why should then show.
	complaint string
}

var products = []product{{
	name: "Flux's kustomize-controller", manifest: "flux.yaml", domain: "toolkit.fluxcd.io",
	namespace: "kustomize-system", deployment: "kustomize-controller",
	program:  func() string { return filepath.Join(Cluster.Root, "bin", "kustomize-controller") },
	args:     []string{"--metrics-addr=0", "--health-addr=127.0.0.1:0", "--enable-leader-election=false", "--log-level=error"},
	bindings: []string{"kustomize-manager-rolebinding", "kustomize-cluster-reconciler"},
	use:      kustomization,
	obstruct: func(finalized, managed Object) func() {
		finalized.Patch(`{spec: {deletionPolicy: WaitForTermination}}`)
		managed.Patch(`{metadata: {finalizers: [test.example.com/hold]}}`)
		return func() { managed.Patch(`{metadata: {finalizers: null}}`) }
	},
	complaint: "kubectl logs deployment/kustomize-controller",
}, {
	name: "external-secrets", manifest: "external-secrets.yaml", domain: "external-secrets.io",
	namespace: "external-secrets", deployment: "external-secrets",
	program:  func() string { return filepath.Join(*folder, "external-secrets") },
	args:     []string{"--metrics-addr=0", "--loglevel=fatal"},
	bindings: []string{"external-secrets-controller"},
	use:      pushSecret,
	obstruct: func(finalized, _ Object) func() {
		login := Existing("v1", "Secret", finalized.GetNamespace(), "login")
		token := login.Now().Object["data"].(map[string]any)["token"] //nolint:forcetypeassert // pushSecret made it.
		login.Patch(`{data: {token: null}}`)
		return func() { login.Patch(`{data: {token: %s}}`, token) }
	},
	complaint: "Failed to Delete Secrets from Provider",
}}

// install returns the kubelet once the controller runs.
func (p product) install() *kubelet {
	GinkgoHelper()
	manifest := filepath.Join(*folder, p.manifest)
	Kubectl("create", "namespace", p.namespace)
	Kubectl("apply", "--server-side", "-f", manifest)
	Kubectl("wait", "--for=condition=Established", "--timeout=90s", "crds", "--all")
	k := startKubelet(p.namespace, p.program(), p.args...)
	p.awaitReady()
	return k
}

func (p product) awaitReady() {
	GinkgoHelper()
	Kubectl("wait", "-n", p.namespace, "--for=jsonpath={.status.readyReplicas}=1", "--timeout=90s", "deployment/"+p.deployment)
}

// used returns once the controller has done its work, and has put on its finalizer.
func (p product) used(namespace string) (finalized, managed Object) {
	GinkgoHelper()
	finalized, managed = p.use(namespace)
	Eventually(managed.Exists).Should(BeTrue())
	Eventually(func() bool { return StatusOf(finalized.Now()).Is("Ready") }).Should(BeTrue())
	Expect(finalized.Finalizers()).To(HaveLen(1))
	return finalized, managed
}

// kustomization applies a ConfigMap under an account of its own namespace. The test stands in for source-controller.
func kustomization(namespace string) (finalized, managed Object) {
	name := Unique("applied")
	var artifact bytes.Buffer
	compressed := gzip.NewWriter(&artifact)
	archive := tar.NewWriter(compressed)
	content := fmt.Appendf(nil, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\n", name)
	files := fstest.MapFS{"all.yaml": {Data: content, Mode: 0o644}}
	Expect(errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())).To(Succeed())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(artifact.Bytes()) }))
	DeferCleanup(server.Close)

	Create(namespace, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: %s},
		spec: {interval: 1h, url: "https://git.example.com/app"}}`, name)
	sum := sha256.Sum256(artifact.Bytes())
	Kubectl("patch", "-n", namespace, "gitrepositories", name, "--subresource=status", "--type=merge", "-p", fmt.Sprintf(
		`{"status":{"artifact":{"url":%q,"path":"app.tar.gz","revision":"main@sha1:%x","digest":"sha256:%x","lastUpdateTime":%q}}}`,
		server.URL, sum[:20], sum, time.Now().UTC().Format(time.RFC3339)))
	Create(namespace, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}`, name)
	finalized = Create(namespace, `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %s},
		spec: {interval: 1h, retryInterval: 1s, timeout: 10m, prune: true,
		serviceAccountName: %[1]s, sourceRef: {kind: GitRepository, name: %[1]s}}}`, name)
	return finalized, Existing("v1", "ConfigMap", "default", name)
}

// pushSecret copies a Secret to a store, which is this cluster's namespace default, with credentials from its own namespace.
func pushSecret(namespace string) (finalized, managed Object) {
	name := Unique("pushed")
	token, err := Cluster.Token("default", "default")
	Expect(err).NotTo(HaveOccurred())
	Create(namespace, `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: %s}}`, token)
	Create(namespace, `{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {password: made-up}}`, name)
	Create(namespace, `{apiVersion: external-secrets.io/v1, kind: SecretStore, metadata: {name: vault}, spec: {provider: {kubernetes: {
		remoteNamespace: default, server: {url: %q, caBundle: %s}, auth: {token: {bearerToken: {name: login, key: token}}}}}}}`,
		Cluster.Config.Host, base64.StdEncoding.EncodeToString(Cluster.CertPEM))
	finalized = Create(namespace, `{apiVersion: external-secrets.io/v1alpha1, kind: PushSecret, metadata: {name: %s}, spec: {
		deletionPolicy: Delete, refreshInterval: 1h, secretStoreRefs: [{name: vault, kind: SecretStore}], selector: {secret: {name: %[1]s}},
		data: [{match: {secretKey: password, remoteRef: {remoteKey: %[1]s, property: password}}}]}}`, name)
	return finalized, Existing("v1", "Secret", "default", name)
}
