package plugin

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

var _ = Describe("From the command line", func() {
	It("fields takes what its flags name, in several kinds", func() {
		x := Create(ns, `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: {a/b: c, d: e}, annotations: {note: x}}, data: {old: x, new: x}}`)
		Secret(ns, "x", "old").Patch(`{metadata: {labels: {a/b: c}}}`)
		Expect(Excise("fields", "cm/x", "-n", ns, "--yes").Exits(2).Stderr).To(mention("label"))
		Expect(Excise("fields", "secret/x", "--key=old", "-n", ns, "--yes").Exits(2).Stderr).To(mention("SecretKeyRemoval"))
		Expect(Excise("fields", "cm/x", "--owner=Job", "-n", ns, "--yes").Exits(2).Stderr).To(mention("KIND/NAME"))
		Expect(Excise("__complete", "fields", "-n", ns, "cm/x", "--key", "o").Stdout).To(HavePrefix("old\n"))
		s := statuses(Excise("fields", "cm,secrets", "x", "--label=a/*", "--annotation=note", "--key=old", "-n", ns, tenant("edit"), "--yes", "-o", "json").Exits(0))[0]
		Expect(s.Results).To(ConsistOf(HaveField("Removed", ConsistOf("label:a/b", "annotation:note", "key:old")), HaveField("Removed", ConsistOf("label:a/b"))))
		Expect(x.Now().GetLabels()).To(Equal(map[string]string{"d": "e"}))
	})

	It("restore puts back the fields that were backed up", func() {
		Pipe(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x", "labels": {"a": "b"}, "annotations": {"note": "c"}}, "data": {"old": "d"}}`,
			"apply", "-n", ns, "-f", "-")
		x, file := Existing("v1", "ConfigMap", ns, "x"), filepath.Join(GinkgoT().TempDir(), "backup")
		before := x.Now()
		Excise("fields", "cm/x", "--label=a", "--annotation=note", "--key=old", "-n", ns, "--backup", file, "--yes").Exits(0)
		Expect(x.Now().GetLabels()).To(BeEmpty())
		Excise("restore", "-f", file, "--yes").Exits(0)
		Expect(x.Now().GetLabels()).To(Equal(before.GetLabels()))
		Expect(x.Now().GetAnnotations()).To(Equal(before.GetAnnotations()))
		Expect(x.Now().Object["data"]).To(Equal(before.Object["data"]))
	})

	It("delete takes several names, patterns, and the newest to keep", func() {
		for _, name := range []string{"a", "b", "c"} {
			ConfigMap(ns, name, "labels: {app: web}")
		}
		secret := Secret(ns, "s", "a").Patch(`{metadata: {labels: {app: web}}}`)
		time.Sleep(time.Until(secret.GetCreationTimestamp().Add(time.Second)))
		ConfigMap(ns, "d", "labels: {app: web}")
		outcomes := func(args ...string) map[string]string {
			return statuses(Excise(append([]string{"delete", "-n", ns, "--yes", "-o", "json"}, args...)...).Exits(0))[0].Outcomes()
		}
		Expect(Excise("delete", "*", "--all", "-n", ns, "--yes").Exits(2).Stderr).To(mention("needs selector or dueAt"))
		Expect(Excise("delete", "cm", "--all", "--per-label=app", "-n", ns, "--yes").Exits(2).Stderr).To(mention("--keep-newest"))
		Expect(outcomes("cm", "a", "absent")).To(Equal(map[string]string{"a": "Deleted", "absent": "NotFound"}))
		Expect(outcomes("*", "-l", "app", "--keep-newest=1", "--per-label=app")).To(Equal(map[string]string{"b": "Deleted", "c": "Deleted"}))
		Expect(outcomes("*", "-l", "app", "--except-kinds=secrets", "--due-at='0s'")).To(Equal(map[string]string{"d": "Deleted"}))
	})

	It("leftovers and run clear a dead operator past its webhook, with nothing installed", func() {
		domain := Unique("mill") + ".example.com"
		crd := CRDIn(domain, "Wheel")
		Create(ns, `{apiVersion: %s/v1, kind: Wheel, metadata: {name: one, finalizers: [%[1]s/stop]}}`, domain)
		marked := ConfigMap(ns, "x", "labels: {"+domain+"/ready: 'yes'}")
		hook := deadWebhook(marked)
		Kubectl("patch", "validatingwebhookconfiguration", hook.GetName(), "--type=json", "-p", `[{"op": "replace", "path": "/webhooks/0/name", "value": "`+domain+`"}]`)
		Expect(Excise("leftovers", domain).Exits(0).Stdout).
			To(And(MatchRegexp(`(?m)^ConfigMap %s/x +label:%s/ready$`, ns, domain), mention("would delete 3 objects")))
		Expect(Excise("leftovers", domain, tenant("view")).Exits(1).Stdout).To(mention("Not seen"))

		ExciseWithInput(Excise("leftovers", domain, "-o", "manifest").Exits(0).Stdout, "run", "-f", "-", "--yes").Exits(0)
		Expect([]Object{crd, hook}).To(HaveEach(HaveField("Exists()", false)))
		Expect(marked.Now().GetLabels()).To(BeEmpty())
	})

	It("the nightly sample's command works with the sample's account", func() {
		sample, err := os.ReadFile(filepath.Join(Cluster.Root, "config/samples/nightly.yaml"))
		Expect(err).NotTo(HaveOccurred())
		Pipe(strings.ReplaceAll(string(sample), "namespace: shop", "namespace: "+ns), "apply", "-f", "-")
		var cron batchv1.CronJob
		Expect(Admin.Get(Ctx, client.ObjectKey{Namespace: ns, Name: "nightly"}, &cron)).To(Succeed())
		pod := cron.Spec.JobTemplate.Spec.Template.Spec
		token, err := Cluster.Token(ns, pod.ServiceAccountName)
		Expect(err).NotTo(HaveOccurred())
		Eventually(Cluster.Run).WithArguments("", "kubectl", "auth", "can-i", "delete", "pods", "-n", ns, "--token="+token).Should(HavePrefix("yes"))
		failed, running := Pod(ns, "failed"), Pod(ns, "running")
		Kubectl("patch", "-n", ns, "pod/failed", "--subresource=status", "-p", `{"status":{"phase":"Failed"}}`)

		Expect(Excise(append(pod.Containers[0].Args, "-n", ns, "--token="+token)...).Exits(0).Stdout).To(mention(ns + "/failed"))
		Expect(failed.Exists()).To(BeFalse())
		Expect(running.Untouched()).To(BeTrue())
	})
})
