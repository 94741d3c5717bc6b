package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

var _ = It("shows a dry run's digest, and in kubectl get none of its objects as changed", func() {
	ConfigMap(ns, "a")
	r := RemoveResources(ns, "target: {apiVersion: v1, kind: ConfigMap, name: a}, dryRun: true")
	digest := r.Ready("DryRun").PlanDigest
	Expect(Excise("show", "rr", r.GetName(), "-n", ns).Exits(0).Stdout).To(ContainSubstring("Plan digest: " + digest + "\n"))
	Expect(Kubectl("get", "rr", "-n", ns)).To(MatchRegexp(`MATCHED +CHANGED .*\n.* DryRun +1 +0 `))
	r.Edit("dryRun: false").Ready("Completed")
	Expect(Kubectl("get", "rr", "-n", ns)).To(MatchRegexp(` Completed +1 +1 `))
})
