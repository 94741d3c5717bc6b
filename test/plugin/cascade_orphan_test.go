package plugin

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"

	. "excise.dev/excise/test/support"
)

var _ = It("Orphan keeps the dependents of a target that hangs on the token of another, however slow its own delete is", func() {
	Create(ns, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {app: x}}}`)
	token := Create(ns, `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
		metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}`)
	target := ConfigMap(ns, "target", "labels: {app: x}", controlledBy(token))
	kept := ConfigMap(ns, "kept", controlledBy(target))
	Webhook("Validating", ns, "configmaps", func(request *admissionv1.AdmissionRequest, _ <-chan struct{}) *admissionv1.AdmissionResponse {
		if request.Name == target.GetName() && request.UserInfo.Username != "system:serviceaccount:kube-system:generic-garbage-collector" {
			time.Sleep(time.Second)
		}
		return nil
	})
	command := []string{"delete", "serviceaccounts,configmaps", "-l", "app=x", "-n", ns, "--cascade=orphan", tenant("edit")}
	Expect(Excise(append(command, "--yes")...).Exits(0).Stdout).NotTo(mention("kept"))
	Eventually(token.Exists).Should(BeFalse())
	Expect(target.Exists()).To(BeFalse())
	Expect(kept.Exists()).To(BeTrue())
	Expect(kept.Now().GetOwnerReferences()).To(BeEmpty())
})
