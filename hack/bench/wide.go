package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	wideKinds, wideNamespaces = 300, 200
	// The operator of goneDomain has left two thirds of the kinds behind, and that of runningDomain has the others.
	goneDomain, runningDomain = "gone.example.com", "running.example.org"
)

// customKind is one of a wide cluster's. A tenth of them have two versions.
type customKind struct{ group, plural, kind, versions string }

func wideKind(i int) customKind {
	const version = `{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`
	domain := goneDomain
	if i >= wideKinds*2/3 {
		domain = runningDomain
	}
	k := customKind{fmt.Sprintf("g%d.%s", i/20, domain), fmt.Sprintf("thing%ds", i), fmt.Sprint("Thing", i), fmt.Sprintf(version, "v1", true)}
	if i%10 == 9 {
		k.versions += "," + fmt.Sprintf(version, "v1beta1", false)
	}
	return k
}

func teamName(i int) string { return fmt.Sprint("team-", i) }

// put creates an object from YAML.
func (r *rig) put(format string, args ...any) (*unstructured.Unstructured, error) {
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(fmt.Appendf(nil, format, args...), o); err != nil {
		return nil, err
	}
	return o, r.client.Create(ctx, o)
}

// putAll creates an object from each document of YAML.
func (r *rig) putAll(documents string, replacements ...string) error {
	for document := range strings.SplitSeq(strings.NewReplacer(replacements...).Replace(documents), "\n---\n") {
		if _, err := r.put("%s", document); err != nil {
			return err
		}
	}
	return nil
}

// stopControllers keeps the cluster as it is put, and leaves the cores to what is measured.
func (r *rig) stopControllers() { r.Servers()[2].Kill() }

// widen makes the CRDs and the namespaces. Each namespace has an application, and ten have a stuck object. The first is
// terminating, and the third has a chain of 50 owners.
func (r *rig) widen() {
	r.stopControllers()
	each(wideKinds, func(i int) error {
		k := wideKind(i)
		_, err := r.put(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
			spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[3]s}, versions: [%[4]s]}}`, k.plural, k.group, k.kind, k.versions)
		return err
	})
	for i := range wideKinds { // The server opens a kind's storage when that is first asked for.
		k := wideKind(i)
		check(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
			return r.Clientset.RESTClient().Get().AbsPath("/apis", k.group, "v1", k.plural).Do(ctx).Error() == nil, nil
		}))
	}
	check(r.putAll(runningOperator))
	each(wideNamespaces, r.putTeam)
	r.putStuck()
}

func (r *rig) putTeam(i int) error {
	// Every tenth namespace has the same token.
	k, token := wideKind(wideKinds*2/3+i%20), fmt.Sprint("made-up-token-", i)
	if i%10 == 0 || i == 1 {
		token = "made-up-shared-Zq81"
	}
	return r.putAll(team, "$NAME", teamName(i), "$LIVE", yesIf(i > 0), "$TENTH", yesIf(i%10 == 5), "$TOKEN", token,
		"$GROUP", k.group, "$KIND", k.kind)
}

func yesIf(condition bool) string {
	if condition {
		return `"yes"`
	}
	return `"no"`
}

func (r *rig) putStuck() {
	const object = `{apiVersion: %s/v1, kind: %s, metadata: {namespace: %s, name: %s, finalizers: [` + goneDomain + `/hold], ownerReferences: [%s]}}`
	k := wideKind(0)
	for i := range 10 {
		check(r.client.Delete(ctx, must(r.put(object, k.group, k.kind, teamName(i), "item", ""))))
	}
	check(r.Clientset.CoreV1().Namespaces().Delete(ctx, teamName(0), metav1.DeleteOptions{}))
	k, owner := wideKind(1), ""
	for i := range 50 {
		link := must(r.put(object, k.group, k.kind, teamName(2), fmt.Sprint("link-", i), owner))
		owner = fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, name: %s, uid: %s, blockOwnerDeletion: true}`, k.group, k.kind, link.GetName(), link.GetUID())
		check(r.client.Delete(ctx, link, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	}
}

const runningOperator = `
{apiVersion: v1, kind: Namespace, metadata: {name: running-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: running-system, name: running-controller}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: running-controller}, rules: [{resources: ["*"],
  apiGroups: [g10.running.example.org, g11.running.example.org, g12.running.example.org], verbs: [get, list, watch, update, patch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: running-controller},
  roleRef: {kind: ClusterRole, name: running-controller}, subjects: [{kind: ServiceAccount, namespace: running-system, name: running-controller}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: running-system, name: running-controller}, spec: {
  selector: {matchLabels: {app: controller}}, template: {metadata: {labels: {app: controller}},
  spec: {serviceAccountName: running-controller, containers: [{name: main, image: registry.example.com/running-controller:1}]}}}}`

const team = `
{apiVersion: v1, kind: Namespace, metadata: {name: $NAME, labels: {live: $LIVE, tenth: $TENTH}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $NAME, name: app}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: $NAME, name: app},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: app}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NAME, name: settings, labels: {part: app, live: $LIVE}}, data: {mode: fast}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: $NAME, name: pull, labels: {part: app, live: $LIVE}}, stringData: {token: $TOKEN}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: $NAME, name: app}, spec: {clusterIP: None, selector: {app: app}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: $NAME, name: app, labels: {part: app, live: $LIVE}}, spec: {
  selector: {matchLabels: {app: app}}, template: {metadata: {labels: {app: app}},
  spec: {serviceAccountName: app, containers: [{name: main, image: registry.example.com/app:1, envFrom: [{secretRef: {name: pull}}]}]}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NAME}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
  persistentVolumeReclaimPolicy: Delete, csi: {driver: disks.example.com, volumeHandle: $NAME}, claimRef: {namespace: $NAME, name: data}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: $NAME, name: data},
  spec: {volumeName: $NAME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: $GROUP/v1, kind: $KIND, metadata: {namespace: $NAME, name: item, finalizers: [running.example.org/hold]}}`
