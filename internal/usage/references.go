package usage

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kinds that built-in objects refer to by name.
const (
	secret    = "Secret"
	configMap = "ConfigMap"
	claim     = "PersistentVolumeClaim"
	account   = "ServiceAccount"
)

// reference is one place where an object names another. Without a key it takes the whole object.
type reference struct {
	kind, name, key, how string
	// namespace is empty for the referrer's own or, where that is cluster-scoped, for any.
	namespace string
	// names stands in for name where that is a template.
	names    *regexp.Regexp
	optional bool
	// ephemeral marks a reference of an ephemeral container, which no template has.
	ephemeral bool
}

// references collects those of one object.
type references []reference

func (r *references) add(ref reference) {
	if ref.name != "" || ref.names != nil {
		*r = append(*r, ref)
	}
}

func isTrue(b *bool) bool { return b != nil && *b }

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (r *references) pod(pod *corev1.Pod) {
	if !finished(pod) {
		r.podSpec(&pod.Spec)
		for _, c := range pod.Spec.EphemeralContainers {
			// An ephemeral container is never restarted, so once it has started it needs nothing more.
			if !slices.ContainsFunc(pod.Status.EphemeralContainerStatuses, func(s corev1.ContainerStatus) bool {
				return s.Name == c.Name && (s.State.Running != nil || s.State.Terminated != nil)
			}) {
				r.environment(c.Env, c.EnvFrom, true)
			}
		}
	}
	if !finished(pod) || pod.Spec.NodeName != "" { // A Pod that has run holds its claims until it is deleted.
		for _, volume := range pod.Spec.Volumes {
			r.add(reference{kind: claim, name: claimOf(pod, volume), how: "volume " + volume.Name})
		}
	}
}

// claimOf returns the name of the claim behind a Pod's volume, if it has one.
func claimOf(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	default:
		return ""
	}
}

func (r *references) podSpec(spec *corev1.PodSpec) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		r.environment(c.Env, c.EnvFrom, false)
	}
	for _, volume := range spec.Volumes {
		r.volume(volume)
	}
	r.pullSecrets(spec.ImagePullSecrets)
	r.add(reference{kind: account, name: cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default"), how: "serviceAccountName"})
}

func (r *references) environment(env []corev1.EnvVar, envFrom []corev1.EnvFromSource, ephemeral bool) {
	add := func(kind, name, key, how string, optional *bool) {
		if ephemeral {
			how += " of an ephemeral container"
		}
		r.add(reference{kind: kind, name: name, key: key, how: how, optional: isTrue(optional), ephemeral: ephemeral})
	}
	for _, variable := range env {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			add(secret, from.SecretKeyRef.Name, from.SecretKeyRef.Key, "env "+variable.Name, from.SecretKeyRef.Optional)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			add(configMap, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Key, "env "+variable.Name, from.ConfigMapKeyRef.Optional)
		}
	}
	for _, source := range envFrom {
		if source.SecretRef != nil {
			add(secret, source.SecretRef.Name, "", "envFrom", source.SecretRef.Optional)
		} else if source.ConfigMapRef != nil {
			add(configMap, source.ConfigMapRef.Name, "", "envFrom", source.ConfigMapRef.Optional)
		}
	}
}

func (r *references) volume(v corev1.Volume) {
	how := "volume " + v.Name
	files := func(kind, name string, items []corev1.KeyToPath, optional *bool) {
		if len(items) == 0 {
			items = []corev1.KeyToPath{{}}
		}
		for _, item := range items {
			r.add(reference{kind: kind, name: name, key: item.Key, how: how, optional: isTrue(optional)})
		}
	}
	var credentials *corev1.LocalObjectReference
	switch {
	case v.Secret != nil:
		files(secret, v.Secret.SecretName, v.Secret.Items, v.Secret.Optional)
	case v.ConfigMap != nil:
		files(configMap, v.ConfigMap.Name, v.ConfigMap.Items, v.ConfigMap.Optional)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				files(secret, source.Secret.Name, source.Secret.Items, source.Secret.Optional)
			} else if source.ConfigMap != nil {
				files(configMap, source.ConfigMap.Name, source.ConfigMap.Items, source.ConfigMap.Optional)
			}
		}
	case v.PersistentVolumeClaim != nil:
		r.add(reference{kind: claim, name: v.PersistentVolumeClaim.ClaimName, how: how})
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		r.cloneSource(&v.Ephemeral.VolumeClaimTemplate.Spec)
	case v.AzureFile != nil:
		credentials = &corev1.LocalObjectReference{Name: v.AzureFile.SecretName}
	case v.CephFS != nil:
		credentials = v.CephFS.SecretRef
	case v.Cinder != nil:
		credentials = v.Cinder.SecretRef
	case v.CSI != nil:
		credentials = v.CSI.NodePublishSecretRef
	case v.FlexVolume != nil:
		credentials = v.FlexVolume.SecretRef
	case v.ISCSI != nil:
		credentials = v.ISCSI.SecretRef
	case v.RBD != nil:
		credentials = v.RBD.SecretRef
	case v.ScaleIO != nil:
		credentials = v.ScaleIO.SecretRef
	case v.StorageOS != nil:
		credentials = v.StorageOS.SecretRef
	}
	if credentials != nil {
		r.add(reference{kind: secret, name: credentials.Name, how: how})
	}
}

func (r *references) pullSecrets(secrets []corev1.LocalObjectReference) {
	for _, pull := range secrets {
		r.add(reference{kind: secret, name: pull.Name, how: "imagePullSecrets"})
	}
}

// cloneSource needs only dataSource: the server copies a dataSourceRef there, unless that names another namespace.
func (r *references) cloneSource(spec *corev1.PersistentVolumeClaimSpec) {
	if source := spec.DataSource; source != nil && source.Kind == claim {
		r.add(reference{kind: claim, name: source.Name, how: "dataSource"})
	}
}

func (r *references) claim(c *corev1.PersistentVolumeClaim) {
	if c.Status.Phase != corev1.ClaimBound {
		r.cloneSource(&c.Spec)
	}
}

func (r *references) deployment(d *appsv1.Deployment)   { r.podSpec(&d.Spec.Template.Spec) }
func (r *references) daemonSet(d *appsv1.DaemonSet)     { r.podSpec(&d.Spec.Template.Spec) }
func (r *references) podTemplate(t *corev1.PodTemplate) { r.podSpec(&t.Template.Spec) }
func (r *references) cronJob(c *batchv1.CronJob)        { r.podSpec(&c.Spec.JobTemplate.Spec.Template.Spec) }

func (r *references) statefulSet(s *appsv1.StatefulSet) {
	r.podSpec(&s.Spec.Template.Spec)
	for _, template := range s.Spec.VolumeClaimTemplates { // Every ordinal counts, since scaling up takes its claim again.
		r.add(reference{kind: claim, how: "volumeClaimTemplates " + template.Name,
			names: regexp.MustCompile("^" + regexp.QuoteMeta(template.Name+"-"+s.Name+"-") + `\d+$`)})
		r.cloneSource(&template.Spec)
	}
}

func (r *references) replicaSet(s *appsv1.ReplicaSet) {
	// A Deployment keeps the ReplicaSets of old revisions, which start no Pod.
	if metav1.GetControllerOfNoCopy(s) == nil || s.Spec.Replicas == nil || *s.Spec.Replicas > 0 {
		r.podSpec(&s.Spec.Template.Spec)
	}
}

func (r *references) replicationController(c *corev1.ReplicationController) {
	if c.Spec.Template != nil {
		r.podSpec(&c.Spec.Template.Spec)
	}
}

func (r *references) job(job *batchv1.Job) {
	if !slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	}) {
		r.podSpec(&job.Spec.Template.Spec)
	}
}

func (r *references) serviceAccount(a *corev1.ServiceAccount) {
	r.pullSecrets(a.ImagePullSecrets)
	for _, ref := range a.Secrets {
		r.add(reference{kind: secret, name: ref.Name, how: "secrets"})
	}
}

func (r *references) ingress(i *networkingv1.Ingress) {
	for _, tls := range i.Spec.TLS {
		r.add(reference{kind: secret, name: tls.SecretName, key: corev1.TLSCertKey, how: "tls"})
		r.add(reference{kind: secret, name: tls.SecretName, key: corev1.TLSPrivateKeyKey, how: "tls"})
	}
}

// binding reads a RoleBinding or a ClusterRoleBinding, whose subjects are alike.
func (r *references) binding(b *rbacv1.RoleBinding) {
	for _, subject := range b.Subjects {
		if subject.Kind == account {
			r.add(reference{kind: account, namespace: subject.Namespace, name: subject.Name, how: "subjects"})
		}
	}
}

// deletionSecret starts the two annotations in which a CSI provisioner notes the Secret that deletes a volume.
const deletionSecret = "volume.kubernetes.io/provisioner-deletion-secret-"

func (r *references) persistentVolume(v *corev1.PersistentVolume) {
	add := func(how string, refs ...*corev1.SecretReference) {
		for _, ref := range refs {
			if ref == nil {
				continue
			}
			namespace := ref.Namespace
			if namespace == "" && v.Spec.ClaimRef != nil { // It is then looked for beside the Pod.
				namespace = v.Spec.ClaimRef.Namespace
			}
			r.add(reference{kind: secret, namespace: namespace, name: ref.Name, how: how})
		}
	}
	add("to delete the volume", &corev1.SecretReference{Namespace: v.Annotations[deletionSecret+"namespace"], Name: v.Annotations[deletionSecret+"name"]})
	switch s := v.Spec; {
	case s.AzureFile != nil:
		add("azureFile", &corev1.SecretReference{Namespace: *cmp.Or(s.AzureFile.SecretNamespace, new("")), Name: s.AzureFile.SecretName})
	case s.CephFS != nil:
		add("cephfs", s.CephFS.SecretRef)
	case s.Cinder != nil:
		add("cinder", s.Cinder.SecretRef)
	case s.CSI != nil:
		add("csi", s.CSI.ControllerPublishSecretRef, s.CSI.ControllerExpandSecretRef,
			s.CSI.NodeStageSecretRef, s.CSI.NodePublishSecretRef, s.CSI.NodeExpandSecretRef)
	case s.FlexVolume != nil:
		add("flexVolume", s.FlexVolume.SecretRef)
	case s.ISCSI != nil:
		add("iscsi", s.ISCSI.SecretRef)
	case s.RBD != nil:
		add("rbd", s.RBD.SecretRef)
	case s.ScaleIO != nil:
		add("scaleIO", s.ScaleIO.SecretRef)
	case s.StorageOS != nil && s.StorageOS.SecretRef != nil:
		add("storageos", &corev1.SecretReference{Namespace: s.StorageOS.SecretRef.Namespace, Name: s.StorageOS.SecretRef.Name})
	}
}

var (
	// secretParameter matches csi.storage.k8s.io/node-stage-secret-name, and the older adminSecretName and secretRef.
	secretParameter = regexp.MustCompile(`(?i)secret(-?name|ref)$`)
	// placeholder is what a provisioner fills in for each volume, such as ${pvc.name}.
	placeholder = regexp.MustCompile(`\$\{[^}]*\}`)
)

func (r *references) storageClass(c *storagev1.StorageClass) {
	for _, parameter := range slices.Sorted(maps.Keys(c.Parameters)) {
		if !secretParameter.MatchString(parameter) {
			continue
		}
		ref := reference{kind: secret, name: c.Parameters[parameter], namespace: c.Parameters[parameter+"space"], how: "parameter " + parameter}
		if placeholder.MatchString(ref.namespace) {
			ref.namespace = ""
		}
		if literals := placeholder.Split(ref.name, -1); len(literals) > 1 {
			if strings.Trim(strings.Join(literals, ""), "-.") == "" {
				continue // It would match every Secret. The volumes made from it have the real names.
			}
			for i := range literals {
				literals[i] = regexp.QuoteMeta(literals[i])
			}
			ref.names = regexp.MustCompile("^" + strings.Join(literals, ".+") + "$")
		}
		r.add(ref)
	}
}
