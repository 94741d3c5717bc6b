package integration

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

type warningLog []string

func (w *warningLog) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

var _ = Describe("Admission warns", func() {
	const spec = "target: {apiVersion: v1, kind: ConfigMap, name: x}"
	warningsOf := func(request func(client.Client) error) []string {
		GinkgoHelper()
		var log warningLog
		config := rest.CopyConfig(Cluster.Config)
		config.WarningHandlerWithContext = &log
		c, err := client.New(config, client.Options{Mapper: Admin.RESTMapper(), DryRun: new(true)})
		Expect(err).NotTo(HaveOccurred())
		Expect(request(c)).To(Succeed())
		return log
	}

	It("of a brake that Flux would release, and of no other", func() {
		r := RemoveResources(ns, spec)
		patch := func(manager, fields string) []string {
			return warningsOf(func(c client.Client) error {
				return c.Patch(Ctx, r.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"spec":{`+fields+`}}`)), client.FieldOwner(manager))
			})
		}
		Expect(patch("kubectl-patch", `"suspend":true`)).To(BeEmpty())
		r.Patch(`{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: app}}}`)
		Eventually(patch).WithArguments("kubectl-patch", `"suspend":true`).Should(ConsistOf(And(
			ContainSubstring("spec.suspend"), HaveSuffix("kubectl excise suspend -n %s resourceremovals/%s", ns, r.GetName()))))
		Expect(patch("kubectl-edit", `"dryRun":true`)).To(ConsistOf(ContainSubstring("spec.dryRun")))
		Expect(patch("kubectl-edit", `"maxTargets":3`)).To(BeEmpty())
		Expect(patch("excise-suspend", `"suspend":true`)).To(BeEmpty())
		Expect(patch("", `"suspend":true`)).To(BeEmpty())
		r.Patch(`{metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}}}`)
		Expect(patch("kubectl-patch", `"suspend":true`)).To(BeEmpty())
		r.Patch(`{metadata: {annotations: {kustomize.toolkit.fluxcd.io/ssa: null, kustomize.toolkit.fluxcd.io/reconcile: disabled}}}`)
		Expect(patch("kubectl-patch", `"suspend":true`)).To(BeEmpty())
	})

	It("of a hook that Helm would delete before it has run", func() {
		create := func(policy string) []string {
			hook := Parse(Manifest("ResourceRemoval", ns, "hook", spec))[0]
			hook.SetAnnotations(map[string]string{"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": policy})
			return warningsOf(func(c client.Client) error { return c.Create(Ctx, hook) })
		}
		Eventually(create).WithArguments("before-hook-creation, hook-succeeded").Should(ConsistOf(ContainSubstring("delete policy hook-succeeded")))
		Expect(create("before-hook-creation")).To(BeEmpty())
	})
})
