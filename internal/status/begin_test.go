package status

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/test/property"
)

func TestStatus(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Status")
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newRemoval() *v1alpha1.FinalizerRemoval {
	return &v1alpha1.FinalizerRemoval{ObjectMeta: metav1.ObjectMeta{UID: "first", Generation: 1, ResourceVersion: "1"}, Spec: v1alpha1.FinalizerRemovalSpec{
		Target: v1alpha1.Target{APIVersion: "v1", Kind: "Node", Selection: v1alpha1.Selection{Name: "worker-1"}}, Finalizers: []string{"test/test"},
	}}
}

var _ = Describe("A run's fingerprint", func() {
	It("is the same in every release, and with every default filled in", func() {
		removal := newRemoval()
		sum := sha256.Sum256([]byte(`{"finalizers":["test/test"],"target":{"apiVersion":"v1","kind":"Node","name":"worker-1"}}`))
		Expect(Fingerprint(removal)).To(Equal(hex.EncodeToString(sum[:16])))
		removal.Spec.Mode, removal.Spec.IfInUse, removal.Spec.Timeout, removal.Spec.MaxTargets = "Once", "Refuse", "5m", 100
		Expect(Fingerprint(removal)).To(Equal(hex.EncodeToString(sum[:16])))
	})

	It("tells a delete that refuses what is in use from one that only warns", func() {
		warning, err := Fingerprint(&v1alpha1.ResourceRemoval{})
		Expect(err).NotTo(HaveOccurred())
		Expect(Fingerprint(&v1alpha1.ResourceRemoval{Spec: v1alpha1.ResourceRemovalSpec{IfInUse: "Refuse"}})).NotTo(Equal(warning))
	})

	It("knows every default that the CRDs have", func() {
		files, err := filepath.Glob("../../config/crd/bases/*.yaml")
		Expect(files, err).NotTo(BeEmpty())
		var walk func(prefix string, schema apiextensionsv1.JSONSchemaProps)
		walk = func(prefix string, schema apiextensionsv1.JSONSchemaProps) {
			for name, field := range schema.Properties {
				if field.Default != nil && !slices.Contains(Tunable, prefix+name) {
					Expect(Defaults).To(HaveKeyWithValue(prefix+name, string(field.Default.Raw)))
				}
				walk(prefix+name+".", field)
			}
		}
		for _, file := range files {
			var crd apiextensionsv1.CustomResourceDefinition
			content, err := os.ReadFile(file)
			Expect(err).NotTo(HaveOccurred())
			Expect(yaml.Unmarshal(content, &crd)).To(Succeed())
			walk("", crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"])
		}
	})
})

var _ = It("Any order of edits, restarts and verdicts leaves conditions consistent and a finished run finished", func() {
	property.Check(func(t *rapid.T) {
		g, removal, now := NewWithT(t), newRemoval(), epoch
		// finished is the runID whose run succeeded, for as long as no pass has seen another.
		var finished *string
		// refusedAt is the spec of a run that stopped for too many targets, as the last pass saw it.
		var refusedAt *v1alpha1.CommonSpec
		t.Repeat(map[string]func(*rapid.T){
			"tune": func(t *rapid.T) {
				spec := &removal.Spec
				spec.Suspend, spec.MustMatch = rapid.Bool().Draw(t, "suspend"), rapid.Bool().Draw(t, "mustMatch")
				spec.MaxTargets, spec.TTLSecondsAfterFinished = rapid.Int32Range(1, 3).Draw(t, "max"), rapid.Ptr(rapid.Int32Range(0, 3), true).Draw(t, "ttl")
				spec.Timeout = rapid.SampledFrom([]v1alpha1.Duration{"1s", "5m"}).Draw(t, "timeout")
				spec.ServiceAccountName = rapid.SampledFrom([]string{"", "a"}).Draw(t, "account")
				removal.Generation++
			},
			"edit": func(t *rapid.T) {
				removal.Spec.RunID = rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "runID")
				removal.Generation++
			},
			"upgrade": func(*rapid.T) { removal.Spec.IfInUse = v1alpha1.InUseRefuse },
			"restore under a new uid": func(*rapid.T) {
				removal.UID += "+"
				finished, refusedAt = nil, nil
			},
			"restart": func(*rapid.T) {
				stored, err := json.Marshal(removal)
				g.Expect(err).NotTo(HaveOccurred())
				removal = &v1alpha1.FinalizerRemoval{}
				g.Expect(json.Unmarshal(stored, removal)).To(Succeed())
			},
			"pass": func(t *rapid.T) {
				now = now.Add(time.Minute)
				status, _, err := Begin(removal, &removal.Status, now)
				g.Expect(err).NotTo(HaveOccurred())
				if finished != nil && *finished != removal.Spec.RunID {
					finished = nil
				}
				if refusedAt != nil && refusedAt.RunID == removal.Spec.RunID && refusedAt.MaxTargets >= removal.Spec.MaxTargets {
					refusedAt = removal.Spec.CommonSpec.DeepCopy()
				} else {
					refusedAt = nil
				}
				g.Expect(Closed(status)).To(Equal(finished != nil || refusedAt != nil))
				g.Expect(status.Conditions).NotTo(ContainElement(HaveField("ObservedGeneration", Not(Equal(removal.Generation)))))
				if !Closed(status) {
					state := State(rapid.IntRange(int(Reconciling), int(Succeeded)).Draw(t, "state"))
					Conclude(status, Verdict{State: state, Reason: v1alpha1.ReasonTooManyTargets}, now)
					holding := slices.DeleteFunc(slices.Clone(status.Conditions), func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue })
					if want := [...]string{Reconciling: "Reconciling", Stalled: "Stalled", Abandoned: "Stalled", Watching: "Ready", Succeeded: "Ready"}[state]; want == "" {
						g.Expect(holding).To(BeEmpty())
					} else {
						g.Expect(holding).To(ConsistOf(HaveField("Type", want)))
					}
					switch state {
					case Succeeded:
						finished = new(removal.Spec.RunID)
					case Abandoned:
						refusedAt = removal.Spec.CommonSpec.DeepCopy()
					}
				}
				removal.Status = *status

				isReady := Ready(status).Status == metav1.ConditionTrue
				g.Expect(Ready(status).Reason).NotTo(BeEmpty())
				g.Expect(len(status.Conditions)).To(BeNumerically("<=", 2))
				g.Expect(isReady && len(status.Conditions) > 1).To(BeFalse())
				g.Expect(finished != nil && !isReady).To(BeFalse())
				g.Expect(status.Conditions).To(HaveEach(HaveField("ObservedGeneration", removal.Generation)))
			},
		})
	})
})
