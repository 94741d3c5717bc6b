package status

import (
	"crypto/sha256"
	"encoding/hex"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"excise.dev/excise/api/v1alpha1"
)

var _ = It("A FieldRemoval that was stored before it had ifInUse keeps its fingerprint when the default is filled in", func() {
	stored := sha256.Sum256([]byte(`{"configMapKeys":["a"],"target":{"apiVersion":"v1","kind":"ConfigMap","name":"c"}}`))
	removal := &v1alpha1.FieldRemoval{Spec: v1alpha1.FieldRemovalSpec{
		Target:        v1alpha1.Target{APIVersion: "v1", Kind: "ConfigMap", Selection: v1alpha1.Selection{Name: "c"}},
		ConfigMapKeys: []string{"a"}, IfInUse: v1alpha1.InUseRefuse,
	}}
	Expect(Fingerprint(removal)).To(Equal(hex.EncodeToString(stored[:16])))
	removal.Spec.IfInUse = v1alpha1.InUseRemove
	Expect(Fingerprint(removal)).NotTo(Equal(hex.EncodeToString(stored[:16])))
})
