package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/ssa"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	. "excise.dev/excise/test/support"
)

func readFile(path string) string {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(Cluster.Root, path))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

var _ = Describe("GitOps", func() {
	manifest := func(name string) string {
		return Manifest("ResourceRemoval", ns, name, fmt.Sprintf("target: {%s, name: %s}", cm, name))
	}
	var good Object
	BeforeEach(func() {
		good = ConfigMap(ns, "good")
		ConfigMap(ns, "bad", `labels: {cleanup.excise.dev/protect: "true"}`)
		DeferCleanup(Kubectl, "delete", "removals", "--all", "-n", ns)
	})

	It("helm install --wait succeeds on a finished removal, and fails early on a stalled one", func() {
		Helm("install", "good", WriteChart(manifest("good")), "-n", ns, "--wait")
		Expect(good.Exists()).To(BeFalse())
		_, err := Cluster.Run("", "helm", "install", "bad", WriteChart(manifest("bad")), "-n", ns, "--wait", "--timeout=1h")
		Expect(err).To(MatchError(mention("bad", "Failed")))
	})

	It("a Helm hook that is a removal is not waited for, so the recipe is a Job that runs the plugin", func() {
		hook := strings.Replace(manifest("bad"), "metadata: {", "metadata: {annotations: {helm.sh/hook: pre-install}, ", 1)
		Helm("install", "naive", WriteChart(hook), "-n", ns, "--wait", "--timeout=60s")

		old := Create(ns, `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, %s}, spec: {suspend: true, template: {spec: {restartPolicy: Never, %s}}}}`, hold, Container)
		installed := make(chan error, 1)
		go func() {
			_, err := Cluster.Run("", "helm", "install", "shop", "config/helm-hook", "-n", ns, "--timeout=3m")
			installed <- err
		}()
		job := RunPluginPod(ns)
		Eventually(func() bool { return old.Now().GetDeletionTimestamp() != nil }).Should(BeTrue())
		Consistently(job).ShouldNot(Receive())
		Expect(installed).NotTo(Receive())
		old.Patch(`{metadata: {finalizers: null}}`)
		Eventually(job).Should(Receive(HaveField("Code", 0)))
		Eventually(installed).Should(Receive(Succeed()))
	})

	It("Flux applies and waits, sees no drift, starts no second run, and fails early on a stall", func() {
		flux := ssa.NewResourceManager(Admin, polling.NewStatusPoller(Admin, Admin.RESTMapper(), polling.Options{}), ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"})
		sync := func(name string) (ssa.Action, error) {
			objects := Parse(manifest(name))
			flux.SetOwnerLabels(objects, "app", ns)
			changes, err := flux.ApplyAllStaged(Ctx, objects, ssa.DefaultApplyOptions())
			Expect(err).NotTo(HaveOccurred())
			return changes.Entries[0].Action, flux.WaitForSet(changes.ToObjMetadataSet(), ssa.WaitOptions{Interval: 100 * time.Millisecond, Timeout: time.Hour, FailFast: true})
		}
		Expect(sync("good")).To(Equal(ssa.CreatedAction))
		Expect(good.Exists()).To(BeFalse())
		again := ConfigMap(ns, "good")
		Expect(sync("good")).To(Equal(ssa.UnchangedAction))
		Consistently(again.Untouched).Should(BeTrue())
		_, err := sync("bad")
		Expect(err).To(MatchError(mention("failed early", "bad")))
	})

	It("kstatus and the Argo CD health check read every state", func() {
		expect := func(o *unstructured.Unstructured, byKstatus kstatus.Status, byArgo string) {
			GinkgoHelper()
			Expect(kstatus.Compute(o)).To(HaveField("Status", byKstatus))
			Expect(argoHealth(o)).To(Equal(byArgo))
		}
		ConfigMap(ns, "held", hold)
		r := RemoveResources(ns, "target: {%s, name: held}", cm)
		expect(r.Unstructured, kstatus.InProgressStatus, "Progressing")
		fresh := Parse(manifest("fresh"))[0]
		Expect(Admin.Create(Ctx, fresh, client.DryRunAll)).To(Succeed())
		Expect(StatusOf(fresh).ObservedGeneration).To(BeEquivalentTo(-1))
		expect(fresh, kstatus.InProgressStatus, "Progressing")

		r.Reconciling("Progressing")
		expect(r.Now(), kstatus.InProgressStatus, "Progressing")
		r.Edit("timeout: 0s").Stalled("StillTerminating")
		expect(r.Now(), kstatus.FailedStatus, "Degraded")
		r.Edit("suspend: true")
		expect(r.Unstructured, kstatus.InProgressStatus, "Progressing") // The status is still of the last generation.
		r.Until(func(s Status) bool { return s.Reason() == "Suspended" })
		expect(r.Now(), kstatus.InProgressStatus, "Suspended")
		r.Edit("suspend: false, timeout: 1m, target: {name: good}").Ready("Completed")
		expect(r.Now(), kstatus.CurrentStatus, "Healthy")
		for _, other := range []struct {
			Removal
			reason string
		}{{RemoveKeys(ns, "target: {name: x}, keys: [a], mode: Continuous"), "Watching"}, {RemoveFinalizers(ns, "target: {%s, name: held}, %s, dryRun: true", cm, hold), "DryRun"}} {
			other.Ready(other.reason)
			expect(other.Now(), kstatus.CurrentStatus, "Healthy")
		}
	})
})

// argoHealth runs the shipped health check as Argo CD does: with the object as obj, and no libraries.
func argoHealth(o *unstructured.Unstructured) string {
	GinkgoHelper()
	var settings corev1.ConfigMap
	Expect(yaml.Unmarshal([]byte(readFile("config/argocd/argocd-cm.yaml")), &settings)).To(Succeed())
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	state.SetGlobal("obj", toLua(state, o.Object))
	Expect(state.DoString(settings.Data["resource.customizations.health.cleanup.excise.dev_"+o.GetKind()])).To(Succeed())
	health := state.Get(-1)
	Expect(state.GetField(health, "message").Type()).To(Equal(lua.LTString))
	return state.GetField(health, "status").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			table.RawSetString(key, toLua(state, field))
		}
	case []any:
		for _, element := range value {
			table.Append(toLua(state, element))
		}
	case int64:
		return lua.LNumber(value)
	case bool:
		return lua.LBool(value)
	default:
		return lua.LString(fmt.Sprint(value))
	}
	return table
}
