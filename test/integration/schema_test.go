package integration

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
	exstatus "excise.dev/excise/internal/status"
	. "excise.dev/excise/test/support"
)

var _ = Describe("kubectl apply", func() {
	const (
		cm      = "apiVersion: v1, kind: ConfigMap, "
		named   = "target: {" + cm + "name: x}, "
		rule    = named + "mode: Continuous, "
		fr, skr = "FinalizerRemoval", "SecretKeyRemoval"
		rr      = "ResourceRemoval"
	)
	target := func(fields string) string { return "target: {" + cm + fields + "}" }
	apply := func(kind, spec string, flags ...string) error {
		_, err := Cluster.Run(Manifest(kind, "default", "x", spec), "kubectl", append([]string{"apply", "--dry-run=server", "-f", "-"}, flags...)...)
		return err
	}

	DescribeTable("refuses a bad manifest, and names the field", func(kind, spec, message string) {
		Expect(apply(kind, spec)).To(MatchError(ContainSubstring(message)))
	},
		EntryDescription("%s {%s}: %s"),
		Entry(nil, rr, "", "spec.target: Required"),
		Entry(nil, rr, "target: {kind: Pod, name: x}", "spec.target.apiVersion: Required"),
		Entry(nil, rr, "target: {apiVersion: a/b/c, kind: Pod, name: x}", "spec.target.apiVersion"),
		Entry(nil, rr, "target: {apiVersion: v1, kind: pods/status, name: x}", "spec.target.kind"),
		Entry(nil, rr, target(""), "exactly one of name, selector and all"),
		Entry(nil, rr, target("all: false"), "exactly one of name, selector and all"),
		Entry(nil, rr, target("name: x, all: true"), "exactly one of name, selector and all"),
		Entry(nil, rr, target("name: ''"), "spec.target.name"),
		Entry(nil, rr, target("name: ' '"), "spec.target.name"),
		Entry(nil, rr, target("name: '..'"), "spec.target.name"),
		Entry(nil, rr, target("name: shop/x"), "spec.target.name"),
		Entry(nil, rr, target("all: true, uid: u"), "spec.target.uid"),
		Entry(nil, rr, target("name: x, uid: ''"), "spec.target.uid"),
		Entry(nil, rr, target("selector: {}"), "spec.target.selector"),
		Entry(nil, rr, target("selector: {matchLabels: {}, matchExpressions: []}"), "spec.target.selector"),
		Entry(nil, rr, target("selector: {app: x}"), `unknown field "spec.target.selector.app"`),
		Entry(nil, rr, target("selector: {matchLabels: {app: }}"), "spec.target.selector"),
		Entry(nil, rr, target("selector: {matchLabels: {app: x, tier: }}"), `"tier" is blank`),
		Entry(nil, rr, target("selector: {matchLabels: {'a b': x}}"), "spec.target.selector.matchLabels"),
		Entry(nil, rr, target("selector: {matchExpressions: [{key: a, operator: NotIn}]}"), "matchExpressions[0].values"),
		Entry(nil, rr, target("selector: {matchExpressions: [{key: a, operator: NotIn, values: ['']}]}"), "matchExpressions[0].values[0]"),
		Entry(nil, rr, target("selector: {matchExpressions: [{key: a, operator: Is}]}"), "matchExpressions[0].operator"),
		Entry(nil, rr, target("name: x, namespace: ''"), "spec.target.namespace"),
		Entry(nil, rr, target("all: true, namespace: "), `"namespace" is blank`),
		Entry(nil, rr, target("name: x, namespace: a, allNamespaces: true"), "at most one of namespace"),
		Entry(nil, rr, target("all: true, namespaceSelector: {}"), "spec.target.namespaceSelector"),
		Entry(nil, rr, target("all: true, createdBefore: yesterday"), "spec.target.createdBefore"),
		Entry(nil, rr, target("all: true, createdBefore: '2026-02-30T00:00:00Z'"), "spec.target.createdBefore"),
		Entry(nil, rr, target("all: true, createdBefore: '2026-01-01t00:00:00z'"), "spec.target.createdBefore"),
		Entry(nil, rr, target("all: true, olderThan: 1w"), "spec.target.olderThan"),
		Entry(nil, rr, target("all: true, olderThan: "), `"olderThan" is blank`),
		Entry(nil, rr, target("all: true, where: ' '"), "spec.target.where"),
		Entry(nil, rr, "target: {apiVersion: v1, kind: ns, all: true}", "spec.target.all"),
		Entry(nil, rr, "target: {apiVersion: apiextensions.k8s.io/v1, kind: crd, all: true}", "spec.target.all"),
		Entry(nil, rr, named+"dryRun: ", `"dryRun" is blank`),
		Entry(nil, rr, named+"mode: Always", "spec.mode"),
		Entry(nil, rr, named+"maxTargets: 0", "spec.maxTargets"),
		Entry(nil, rr, named+"maxTargets: 100001", "spec.maxTargets"),
		Entry(nil, rr, named+"timeout: -5m", "spec.timeout"),
		Entry(nil, rr, named+"timeout: 300", "spec.timeout"),
		Entry(nil, rr, named+"runID: ''", "spec.runID"),
		Entry(nil, rr, named+"serviceAccountName: 'kube-system:admin'", "spec.serviceAccountName"),
		Entry(nil, rr, named+"ttlSecondsAfterFinished: 2147483648", "spec.ttlSecondsAfterFinished"),
		Entry(nil, rr, named+"delete: {propagationPolicy: Cascade}", "spec.delete.propagationPolicy"),
		Entry(nil, rr, named+"delete: {gracePeriodSeconds: -1}", "spec.delete.gracePeriodSeconds"),
		Entry(nil, rr, rule+"maxTargets: 1000001", "spec.maxTargets"),
		Entry(nil, rr, rule+"mustMatch: true", "spec.mustMatch"),
		Entry(nil, rr, rule+"runID: a", "spec.runID"),
		Entry(nil, rr, rule+"ttlSecondsAfterFinished: 0", "spec.ttlSecondsAfterFinished"),
		Entry(nil, rr, target("name: x, uid: u")+", mode: Continuous", "spec.target.uid"),
		Entry(nil, fr, named, "spec.finalizers: Required"),
		Entry(nil, fr, named+"finalizers: []", "spec.finalizers"),
		Entry(nil, fr, named+"finalizers: ['']", "spec.finalizers[0]"),
		Entry(nil, fr, named+"finalizers: ['a/b, c/d']", "spec.finalizers[0]"),
		Entry(nil, fr, named+"finalizers: [a/b], delete: {}", "spec.terminatingFor"),
		Entry(nil, fr, rule+"finalizers: [a/b]", "spec.terminatingFor"),
		Entry(nil, fr, named+"finalizers: [a/b], includeContents: true", "spec.includeContents"),
		Entry(nil, fr, "target: {apiVersion: v1, kind: Namespace, all: true}, finalizers: [a/b], delete: {}, terminatingFor: 0s", "spec.target.all"),
		Entry(nil, skr, "target: {name: x}, keys: []", "spec.keys"),
		Entry(nil, skr, "target: {name: x}, keys: [data/a]", "spec.keys[0]"),
		Entry(nil, skr, "target: {name: x}, keys: [a], ifInUse: Ignore", "spec.ifInUse"),
		Entry(nil, skr, "target: {kind: Secret, name: x}, keys: [a]", `unknown field "spec.target.kind"`),
		Entry(nil, skr, "target: {selector: {}}, keys: [a]", "spec.target.selector"),
	)

	It("refuses a blank label server-side too", func() {
		Expect(apply(rr, target("selector: {matchLabels: {app: x, tier: }}"), "--server-side")).To(MatchError(ContainSubstring("matchLabels.tier")))
	})

	It("takes what only looks bad", func() {
		Expect(apply(rr, target(`name: 'system:odd name', all: false, allNamespaces: false, namespace: a, where: '{"a":null}.a == null'`))).To(Succeed())
		Expect(apply(rr, target("selector: {matchLabels: {node-role.kubernetes.io/edge: ''}}")+", mode: Continuous, mustMatch: false, maxTargets: 1000000")).To(Succeed())
	})
})

var _ = Describe("The schema", func() {
	It("bounds and explains every field, and admits no empty string in a spec", func() {
		var walk func(path string, s apiextensionsv1.JSONSchemaProps)
		walk = func(path string, s apiextensionsv1.JSONSchemaProps) {
			switch {
			case s.Type == "string" && s.Enum == nil && (s.Format != "date-time" || strings.HasPrefix(path, "spec")):
				for _, part := range s.AllOf {
					s.MaxLength = cmp.Or(s.MaxLength, part.MaxLength)
				}
				Expect(s.MaxLength).NotTo(BeNil(), path)
				if strings.HasPrefix(path, "spec") {
					Expect(s.MinLength != nil || !regexp.MustCompile(s.Pattern).MatchString("")).To(BeTrue(), path)
				}
			case s.Type == "array":
				Expect(s.MaxItems).NotTo(BeNil(), path)
				if path != "status.conditions" { // Kubernetes' own type.
					walk(path+"[]", *s.Items.Schema)
				}
			}
			for name, field := range s.Properties {
				Expect(field.Description).To(HavePrefix(name+" "), path)
				walk(path+"."+name, field)
			}
		}
		for _, kind := range Kinds {
			var crd apiextensionsv1.CustomResourceDefinition
			Expect(yaml.Unmarshal([]byte(Kubectl("get", "crd", strings.ToLower(kind)+"s.cleanup.excise.dev", "-o", "yaml")), &crd)).To(Succeed())
			for _, part := range []string{"spec", "status"} {
				walk(part, crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties[part])
			}
		}
		Eventually(Cluster.Run).WithArguments("", "kubectl", "explain", "fr.spec.terminatingFor").Should(ContainSubstring("deletionTimestamp"))
	})

	It("has room for the largest plan beside the largest results", func() {
		r := RemoveResources(ns, "target: {apiVersion: v1, kind: Pod, name: x}")
		status := v1alpha1.RemovalStatus{Run: &v1alpha1.Run{Since: metav1.NowMicro()}}
		for i := range 10000 {
			status.Run.Plan = append(status.Run.Plan, v1alpha1.PlannedObjects{Namespace: fmt.Sprintf("%063d", i), UIDs: []types.UID{r.GetUID()}})
		}
		long := strings.Repeat("x", 5000)
		status.Results = exstatus.Bound(slices.Repeat([]v1alpha1.Result{{Outcome: "Blocked", Message: long, Target: v1alpha1.ObjectReference{Name: long}}}, 200))
		patch, err := json.Marshal(map[string]v1alpha1.RemovalStatus{"status": status})
		Expect(err).NotTo(HaveOccurred())
		Expect(Admin.Status().Patch(Ctx, r.Unstructured, client.RawPatch(types.MergePatchType, patch))).To(Succeed())
	})
})
