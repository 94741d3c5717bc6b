package roundtrip

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"excise.dev/excise/api/v1alpha1"
)

// objects returns the namespace and what it holds.
func (a *application) objects() (all []*unstructured.Unstructured) {
	namespace, _ := watched.ForResource(namespaces).Lister().Get(a.ns)
	if o, _ := namespace.(*unstructured.Unstructured); o != nil {
		all = append(all, o)
	}
	for _, r := range contents {
		listed, _ := watched.ForResource(r).Lister().ByNamespace(a.ns).List(labels.Everything())
		for _, o := range listed {
			all = append(all, o.(*unstructured.Unstructured)) //nolint:forcetypeassert // The informers are dynamic.
		}
	}
	return all
}

func textAt(o *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(o.Object, path...)
	return text
}

func nameOf(o *unstructured.Unstructured) string {
	return v1alpha1.ObjectReference{Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}.String()
}

// diskOf returns the folder and the reclaim policy of the volume that is bound to a claim.
func diskOf(claim *unstructured.Unstructured) (folder, policy string) {
	found, _ := watched.ForResource(volumes).Lister().Get(textAt(claim, "spec", "volumeName"))
	volume, _ := found.(*unstructured.Unstructured)
	if volume == nil || textAt(volume, "spec", "claimRef", "uid") != string(claim.GetUID()) {
		return "/no-disk", ""
	}
	return textAt(volume, "spec", "hostPath", "path"), textAt(volume, "spec", "persistentVolumeReclaimPolicy")
}

// generated matches what Kubernetes makes up anew for each object.
var generated = regexp.MustCompile(`kube-api-access-\w+|controller-uid: .*|10\.96\.\d+\.\d+|deployment.kubernetes.io/revision: .*|` +
	`last-change-trigger-time: .*|service-account.uid: .*`)

// snapshot describes each object by its name. Those with a made-up name are described together, by the start of it.
func (a *application) snapshot() map[string]string {
	objects, described := a.objects(), map[string][]string{}
	var uids []string
	for _, o := range objects {
		uids = append(uids, "uid: "+string(o.GetUID()), "uid: that of a live "+o.GetKind())
	}
	live := strings.NewReplacer(uids...)
	for _, o := range objects {
		name, text := nameOf(o), describe(o)
		if controller := metav1.GetControllerOf(o); o.GetKind() == "PersistentVolumeClaim" && controller != nil &&
			controller.Kind == "Pod" {
			name, text = "ephemeral claims", fmt.Sprint("one that is ", textAt(o, "status", "phase"))
		} else if stem := o.GetGenerateName(); stem != "" && !strings.HasPrefix(stem, "db-") {
			name, text = o.GetKind()+" "+a.ns+"/"+stem, strings.ReplaceAll(text, o.GetName(), stem)
		}
		described[name] = append(described[name], generated.ReplaceAllString(live.Replace(text), "..."))
	}
	snapshot := map[string]string{}
	for name, texts := range described {
		slices.Sort(texts)
		snapshot[name] = strings.Join(texts, "---\n")
	}
	return snapshot
}

// describe gives an object without what belongs to one life of it, and a claim with what is on its disk.
func describe(live *unstructured.Unstructured) string {
	o := live.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	if o.GetKind() != "Database" {
		delete(o.Object, "status")
	}
	if o.GetKind() == "PersistentVolumeClaim" {
		disk, policy := diskOf(live)
		data, _ := os.ReadFile(filepath.Join(disk, "data"))
		o.Object["disk"] = fmt.Sprintf("%s, policy %s, data %x", textAt(live, "status", "phase"), policy, data)
		unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "pv.kubernetes.io/bound-by-controller")
	}
	text, _ := yaml.Marshal(o.Object)
	return string(text)
}
