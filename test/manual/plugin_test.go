package manual

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

func plugin(r *reader) {
	inShop()
	Expect(r.runs("kubectl excise options")).To(ContainSubstring("--context"))
	findWhatIsStuck(r)
	removeFromTheCommandLine(r)
	findCopiesAndRunManifests(r)
	restoreShowAndSuspend(r)
}

func findWhatIsStuck(r *reader) {
	CRDIn("store.example.com", "Shelf")
	var stuck []Object
	for name := 'a'; name < 'a'+12; name++ {
		shelf := Create(shop, `{apiVersion: store.example.com/v1, kind: Shelf, metadata: {name: %c, finalizers: [store.example.com/empty]}}`, name)
		stuck = append(stuck, backdate(shelf.Delete(), 3*time.Hour))
	}
	Create("", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{
		name: guard.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: shop, name: absent}},
		rules: [{apiGroups: [store.example.com], apiVersions: [v1], resources: ["*"], operations: [UPDATE]}]}]}`)

	volume := Create("", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {capacity: {storage: 1Gi},
		accessModes: [ReadWriteOnce], claimRef: {namespace: shop, name: data}, csi: {driver: disk.example.com, volumeHandle: disk-7}}}`)
	claim := Create(shop, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
		spec: {accessModes: [ReadWriteOnce], volumeName: disk, resources: {requests: {storage: 1Gi}}}}`)
	Pod(shop, "writer", "nodeName: away", "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")
	Kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "-n", shop, "pv/disk", "pvc/data")
	stuck = append(stuck, backdate(claim.Delete(), 25*time.Minute), backdate(volume.Delete(), 25*time.Minute))
	Eventually(func() error { return Admin.Update(Ctx, stuck[0].Now(), client.DryRunAll) }).Should(MatchError(ContainSubstring("guard.example.com")))

	r.runs("kubectl excise stuck -A")
	r.runs("kubectl excise stuck -A -o manifest")
	r.saves("clear.yaml", uncommented(r.opens("clear.yaml")))
	r.runs("kubectl excise run -f clear.yaml")
	Eventually(stuck).Should(HaveEach(beGone()))
}

// uncommented is a manifest in which the reader has agreed to every step.
func uncommented(manifest string) string {
	return regexp.MustCompile(`(?m)^#\n(# .*\n)+`).ReplaceAllStringFunc(manifest, func(step string) string {
		return regexp.MustCompile(`(?m)^# ?`).ReplaceAllString(step, "")
	})
}

func removeFromTheCommandLine(r *reader) {
	node := Create("", `{apiVersion: v1, kind: Node, metadata: {name: worker-1, finalizers: [example.com/drain], labels: {mill.example.com/ready: "no"}},
		spec: {taints: [{key: mill.example.com/not-ready, effect: NoSchedule}]}}`)
	CRDIn("parts.example.com", "Widget")
	widget := func(name string) Object {
		return Create(shop, `{apiVersion: parts.example.com/v1, kind: Widget, metadata: {name: %s, finalizers: [parts.example.com/hold]}}`, name).Delete()
	}
	secret := Secret(shop, "credentials", "token", "old-token")
	var generated []Object
	for i := range 4 {
		generated = append(generated, backdate(ConfigMap(shop, fmt.Sprint("web-", i), `labels: {generated: "true", app: web}`), time.Duration(i)*day))
	}
	going := []Object{backdate(widget("old"), time.Hour), generated[3], backdate(failedPod("old"), 8*day)}
	staying := append([]Object{failedPod("new")}, generated[:3]...)

	r.runs("kubectl excise finalizers")
	Expect(going).To(HaveEach(beGone()))
	Expect(staying).NotTo(ContainElement(beGone()))
	Expect(keysOf(secret)).To(And(HaveLen(1), HaveKey("token")))
	Expect(Essence(node.Now())).NotTo(ContainSubstring("example.com"))
}

func findCopiesAndRunManifests(r *reader) {
	Pipe(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {user: shop, password: %s}}`, leaked), "apply", "-n", shop, "-f", "-")
	Create(shop, `{apiVersion: v1, kind: Secret, metadata: {name: pull}, stringData: {config: %s}}`, base64.StdEncoding.EncodeToString([]byte("me:"+leaked)))
	app := Create(shop, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {dsn: "password=%s db=shop"}}`, leaked)
	chart := WriteChart("")
	Helm("install", "shop", chart, "-n", shop, "--set", "password="+leaked)
	Helm("upgrade", "shop", chart, "-n", shop, "--set", "password=rotated")
	r.runs("kubectl excise find-value")
	r.saves("retired-token.txt", "in-no-cluster\n")
	Expect(r.runs("kubectl excise find-value --all-contexts")).To(ContainSubstring(`"unseen": []`))

	previewed, deleted := ConfigMap(shop, "previewed"), ConfigMap(shop, "deleted")
	r.saves("cleanup/one.yaml", Manifest("ResourceRemoval", shop, "one", "target: {apiVersion: v1, kind: ConfigMap, name: previewed}"))
	r.saves("cleanup.yaml", Manifest("ResourceRemoval", shop, "two", "target: {apiVersion: v1, kind: ConfigMap, name: deleted}"))
	r.runs("kubectl excise run -f cleanup/")
	Expect(previewed.Untouched()).To(BeTrue())
	Expect(deleted).To(beGone())
	Expect(keysOf(Existing("v1", "Secret", shop, "db"))).To(And(HaveLen(1), HaveKey("user")))
	Expect(app.Untouched()).To(BeTrue())
}

func restoreShowAndSuspend(r *reader) {
	job := func(name string) Object {
		return Create(shop, `{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {suspend: true, template: {spec: {restartPolicy: Never, %s}}}}`, name, Container)
	}
	jobs := []Object{job("by-hand"), job("by-operator")}
	Excise("delete", "job/by-hand", "-n", shop, "--yes", "--backup", r.shell.path("jobs.backup")).Exits(0)
	Track(Create(shop, "%s", Manifest("ResourceRemoval", shop, "old-jobs", "target: {apiVersion: batch/v1, kind: Job, all: true}, backup: {}"))).Ready("Completed")
	Expect(jobs).To(HaveEach(beGone()))
	r.runs("kubectl excise restore")
	Expect(jobs).NotTo(ContainElement(beGone()))
	Expect(r.runs("kubectl excise show")).To(MatchRegexp(`(?s)shop/by-operator.*old-jobs suspended\n.*old-jobs resumed\n`))
}
