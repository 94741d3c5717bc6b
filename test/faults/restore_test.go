package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "excise.dev/excise/test/support"
)

// restorable is an application that was deleted with a backup. Its restore takes every kind of write that there is.
type restorable struct {
	file                       string
	volume, claim, desk, child Object
}

func newRestorable(group string) restorable {
	GinkgoHelper()
	ns := NewNamespace()
	r := restorable{file: filepath.Join(GinkgoT().TempDir(), "backup")}
	r.desk = Create(ns, `{apiVersion: %s/v1, kind: Desk, metadata: {name: desk, labels: {app: x}}, spec: {size: 1}}`, group)
	Expect(Admin.Status().Patch(Ctx, r.desk.Unstructured, client.RawPatch(types.MergePatchType, []byte(`{"status":{"machine":"m-1"}}`)))).
		To(Succeed())
	r.volume = Create("", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {capacity: {storage: 1Gi},
		storageClassName: %[1]s,
		accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Retain, csi: {driver: d.example.com, volumeHandle: h}}}`, ns)
	r.claim = Create(ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {app: x}},
		spec: {accessModes: [ReadWriteOnce], storageClassName: %s, resources: {requests: {storage: 1Gi}}}}`, ns)
	r.child = ConfigMap(ns, "child", "labels: {app: x}",
		fmt.Sprintf("ownerReferences: [{apiVersion: %s/v1, kind: Desk, name: desk, uid: %s}]", group, r.desk.GetUID()))
	Eventually(r.bound).Should(BeTrue())
	Excise("delete", "cm,pvc,desks."+group, "-l", "app=x", "-n", ns, "--yes", "--backup", r.file).Exits(0)
	return r
}

func textAt(o Object, path ...string) string {
	text, _, _ := unstructured.NestedString(o.Now().Object, path...)
	return text
}

func (r restorable) bound() bool {
	return textAt(r.claim, "status", "phase") == "Bound" && textAt(r.volume, "spec", "claimRef", "uid") == string(r.claim.Now().GetUID())
}

func (r restorable) expectWhole() {
	GinkgoHelper()
	// The binder may take a quarter of a minute, so that is waited for at the end.
	Expect(textAt(r.volume, "spec", "claimRef", "uid")).To(BeElementOf("", string(r.claim.Now().GetUID())))
	Expect(textAt(r.desk, "status", "machine")).To(Equal("m-1"))
	Expect(r.child.Now().GetOwnerReferences()).To(ConsistOf(HaveField("UID", r.desk.Now().GetUID())))
	for _, o := range []Object{r.desk, r.claim, r.child} {
		Expect(o.Now().GetManagedFields()).To(And(ContainElement(HaveField("Manager", "test-owner")),
			Not(ContainElement(HaveField("Manager", "excise")))))
	}
}

// cutOff is what happens to a restore at one write. After a server error all later writes fail too.
type cutOff struct {
	name   string
	fault  fault
	signal os.Signal
}

var cutOffs = []cutOff{
	{"it is killed", none, os.Kill},
	{"Ctrl-C falls and the reply is lost", replyLost, os.Interrupt},
	{"the reply is lost", replyLost, nil},
	{"the server begins to fail", serverError, nil},
}

// restoreUntil restores through the proxy with a cut-off at one write, and reports whether it came to that write.
func (r restorable) restoreUntil(at int32, how cutOff, p *proxy, server string) bool {
	GinkgoHelper()
	var (
		cmd    = PluginCommand("restore", "-f", r.file, "--yes", "--server", server)
		out    strings.Builder
		writes atomic.Int32
	)
	p.follow(func(req request) (fault, func()) {
		if req.Method == http.MethodGet || req.URL.Query().Has("dryRun") {
			return none, nil
		}
		switch n := writes.Add(1); {
		case n < at || (n > at && how.fault != serverError):
			return none, nil
		case how.signal == nil:
			return how.fault, nil
		}
		return how.fault, func() { _ = cmd.Process.Signal(how.signal) }
	})
	cmd.Stdout = &out
	if cmd.Run() == nil {
		r.expectWhole()
	}
	if strings.Contains(out.String(), "was pointed at it") {
		Expect(textAt(r.volume, "spec", "claimRef", "uid")).NotTo(BeEquivalentTo(r.claim.GetUID()))
	}
	return writes.Load() >= at
}

var _ = Describe("A restore", func() {
	// Each round has another cut-off at each write. A long run of the suite has all rounds.
	for round := range min(len(cutOffs), max(1, *schedules/5)) {
		It(fmt.Sprint("that is cut off at any write claims nothing untrue, and is finished by the next, round ", round), func() {
			crd, group := CRD("Desk")
			crd.Patch(`{spec: {versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
				schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
			Eventually(func() string { return Kubectl("get", "--raw", "/apis/"+group+"/v1") }).Should(ContainSubstring("desks/status"))
			p := newProxy()
			server := ServeTLS(p).URL
			var all []restorable
			for at, reached := 1, true; reached; at++ {
				r, how := newRestorable(group), cutOffs[(at+round)%len(cutOffs)]
				By(fmt.Sprintf("write %d: %s", at, how.name))
				reached = r.restoreUntil(int32(at), how, p, server)
				Excise("restore", "-f", r.file, "--yes").Exits(0)
				r.expectWhole()
				all = append(all, r)
			}
			Expect(len(all)).To(BeNumerically(">", 8), "the writes were not seen")
			for _, r := range all {
				Eventually(r.bound).Should(BeTrue())
			}
		})
	}
})
