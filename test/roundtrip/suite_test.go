// Package roundtrip generates applications, removes them with a backup, restores them, and compares objects and disks.
// Kubernetes' own controllers run, with a provisioner whose disks are folders and an operator that makes passwords.
package roundtrip

import (
	"context"
	"crypto/rand"
	"flag"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"excise.dev/excise/hack/localcluster"
	. "excise.dev/excise/test/support"
)

func TestRoundTrip(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Round trip")
}

var (
	seeds      = flag.Int("seeds", 8, "how many seeds to run")
	firstSeed  = flag.Int("seed", 1, "the first seed")
	sideBySide = flag.Int("side-by-side", 12, "how many seeds share the control plane at a time")

	// watched has every object that is compared, so that to wait for the controllers costs the server nothing.
	watched dynamicinformer.DynamicSharedInformerFactory
)

func resource(text string) schema.GroupVersionResource {
	parsed, _ := schema.ParseResourceArg(text)
	return *parsed
}

var (
	namespaces, volumes, databases = resource("namespaces.v1."), resource("persistentvolumes.v1."), resource("databases.v1.example.com")

	contents = []schema.GroupVersionResource{
		databases, resource("configmaps.v1."), resource("secrets.v1."), resource("serviceaccounts.v1."), resource("services.v1."),
		resource("pods.v1."), resource("persistentvolumeclaims.v1."), resource("limitranges.v1."), resource("deployments.v1.apps"),
		resource("replicasets.v1.apps"), resource("statefulsets.v1.apps"), resource("controllerrevisions.v1.apps"),
		resource("jobs.v1.batch"), resource("cronjobs.v1.batch"), resource("endpointslices.v1.discovery.k8s.io"),
	}
)

var _ = BeforeSuite(func() {
	StartBareCluster(localcluster.Options{})
	Pipe(`
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: kept}, provisioner: example.com/folders, reclaimPolicy: Retain}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: destroyed}, provisioner: example.com/folders, reclaimPolicy: Delete}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.example.com},
	spec: {group: example.com, scope: Namespaced, names: {kind: Database, plural: databases}, versions: [{name: v1, served: true,
	storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		"create", "-f", "-")
	Kubectl("wait", "--for=condition=Established", "crd/databases.example.com")
	Expect(Cluster.RestartAPIServer()).To(Succeed()) // Else the garbage collector takes half a minute to learn of the new kind.

	provisioner := exec.Command(filepath.Join(Cluster.Root, "bin", "provisioner"), Cluster.Path("disks"))
	provisioner.Env = Cluster.Env()
	Expect(provisioner.Start()).To(Succeed())
	DeferCleanup(provisioner.Process.Kill)

	ctx, stop := context.WithCancel(Ctx)
	DeferCleanup(stop)
	watched = dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(Cluster.Config), 0)
	for _, r := range append(contents, namespaces, volumes) {
		watched.ForResource(r)
	}
	Expect(watched.ForResource(databases).Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: operate})).Error().
		To(Succeed())
	watched.Start(ctx.Done())
	watched.WaitForCacheSync(ctx.Done())
})

// operate does what a database's operator would: for a Database without a password it makes one, and rents a new machine.
func operate(added any) {
	database, _ := added.(*unstructured.Unstructured)
	password := &corev1.Secret{StringData: map[string]string{"password": rand.Text()}, ObjectMeta: metav1.ObjectMeta{
		Namespace: database.GetNamespace(), Name: database.GetName() + "-password",
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(database, database.GroupVersionKind())},
	}}
	if Admin.Create(Ctx, password) == nil {
		rented := client.RawPatch(types.MergePatchType, []byte(`{"status":{"machine":"`+rand.Text()+`"}}`))
		_ = Admin.Status().Patch(Ctx, database.DeepCopy(), rented) // Without it the application never settles, which fails its seed.
	}
}
