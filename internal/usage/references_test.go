package usage

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"excise.dev/excise/internal/kube"
)

func TestDiagnose(t *testing.T) {
	RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "Diagnose")
}

// eachString visits the JSON path of every string in a type, with a document that has only that string.
func eachString(t reflect.Type, path string, wrap func(string) string, within []reflect.Type, visit func(path, document string)) {
	switch t.Kind() {
	case reflect.String:
		visit(path, wrap(`"wanted"`))
	case reflect.Pointer:
		eachString(t.Elem(), path, wrap, within, visit)
	case reflect.Slice:
		eachString(t.Elem(), path, func(s string) string { return wrap("[" + s + "]") }, within, visit)
	case reflect.Struct:
		if slices.Contains(within, t) {
			return
		}
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && name == "" {
				eachString(field.Type, path, wrap, append(within, t), visit)
			} else if name != "" {
				eachString(field.Type, path+"."+name, func(s string) string { return wrap(`{"` + name + `":` + s + "}") }, append(within, t), visit)
			}
		}
	default:
	}
}

var _ = ginkgo.Describe("References", func() {
	ginkgo.It("are read from every field of k8s.io/api that names a Secret, ConfigMap, claim or ServiceAccount", func() {
		naming := map[string]*regexp.Regexp{
			secret:    regexp.MustCompile(`(?i)secret\w*(\.name|name)$`),
			configMap: regexp.MustCompile(`(?i)configmap\w*(\.name|name)$`),
			claim:     regexp.MustCompile(`\.(claimName|claimRef\.name)$`),
			account:   regexp.MustCompile(`(?i)\.serviceaccount(\.name|name)?$`),
		}
		noUse := regexp.MustCompile(strings.Join([]string{
			`^PersistentVolume\.spec\.claimRef`,          // Every bound claim has one: it points back at the volume's user.
			`^VolumeAttachment\.`,                        // A copy of a Pod's volume.
			`^Node\.(spec\.configSource|status\.config)`, // No kubelet reads it any more.
			`^FlowSchema\.`,                              // It sorts requests, whether or not the account exists.
			`^PodCertificateRequest\.`,                   // It repeats what its Pod has.
			`\.template\.spec\.ephemeralContainers\.`,    // The server refuses them in a template.
		}, "|"))
		newest := map[string]string{}
		for gvk := range scheme.Scheme.AllKnownTypes() {
			if kind := gvk.GroupKind().String(); newest[kind] == "" || version.CompareKubeAwareVersionStrings(gvk.Version, newest[kind]) > 0 {
				newest[kind] = gvk.Version
			}
		}
		var missed []string
		checked := 0
		for gvk, t := range scheme.Scheme.AllKnownTypes() {
			if _, stored := t.FieldByName("ObjectMeta"); !stored || gvk.Group == "extensions" || gvk.Version != newest[gvk.GroupKind().String()] {
				continue
			}
			i := slices.IndexFunc(referrers, func(r referrer) bool { return r.resource.Group == gvk.Group && r.resource.Kind == gvk.Kind })
			eachString(t, gvk.Kind, func(s string) string { return s }, nil, func(path, document string) {
				for kind, names := range naming {
					if !names.MatchString(path) || noUse.MatchString(path) {
						continue
					}
					var found references
					if checked++; i >= 0 && slices.Contains(referrers[i].to, kind) {
						found, _ = referrers[i].read(&kube.Object{Body: []byte(document)})
					}
					if !slices.ContainsFunc(found, func(r reference) bool { return r.kind == kind && r.name == "wanted" }) {
						missed = append(missed, path)
					}
				}
			})
		}
		Expect(missed).To(BeEmpty())
		Expect(checked).To(BeNumerically(">", 200))
	})

	ginkgo.DescribeTable("in a StorageClass's parameters", func(parameters map[string]string, name string, used bool) {
		body, err := json.Marshal(storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "fast"}, Parameters: parameters})
		Expect(err).NotTo(HaveOccurred())
		found, err := reader((*references).storageClass)(&kube.Object{Body: body})
		Expect(err).NotTo(HaveOccurred())
		Expect(indexUses([]consumer{{references: found}}, secret, "shop").of(name)).To(HaveLen(map[bool]int{true: 1}[used]))
	},
		ginkgo.Entry("count in their namespace", map[string]string{"csi.storage.k8s.io/provisioner-secret-name": "key", "csi.storage.k8s.io/provisioner-secret-namespace": "shop"}, "key", true),
		ginkgo.Entry("do not count in another", map[string]string{"adminSecretName": "key", "adminSecretNamespace": "ceph"}, "key", false),
		ginkgo.Entry("count anywhere without a namespace", map[string]string{"userSecretName": "key"}, "key", true),
		ginkgo.Entry("match a template", map[string]string{"a-secret-name": "${pvc.name}-key", "a-secret-namespace": "${pvc.namespace}"}, "data-key", true),
		ginkgo.Entry("match no more than the template", map[string]string{"a-secret-name": "${pvc.name}-key"}, "data-keys", false),
		ginkgo.Entry("do not claim every Secret", map[string]string{"a-secret-name": "${pvc.namespace}-${pvc.name}"}, "shop-data", false),
	)
})
