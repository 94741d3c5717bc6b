package diagnose

import corev1 "k8s.io/api/core/v1"

// reference is one place where a Pod spec names a Secret. Without a key it takes the whole Secret.
type reference struct {
	secret, key, how string
	optional         bool
}

func referencesIn(spec *corev1.PodSpec) []reference {
	if spec == nil {
		return nil
	}
	var found []reference
	add := func(secret, key, how string, optional *bool) {
		found = append(found, reference{secret: secret, key: key, how: how, optional: optional != nil && *optional})
	}
	environment := func(env []corev1.EnvVar, envFrom []corev1.EnvFromSource) {
		for _, variable := range env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				add(from.SecretKeyRef.Name, from.SecretKeyRef.Key, "env "+variable.Name, from.SecretKeyRef.Optional)
			}
		}
		for _, source := range envFrom {
			if source.SecretRef != nil {
				add(source.SecretRef.Name, "", "envFrom", source.SecretRef.Optional)
			}
		}
	}
	files := func(secret, volume string, items []corev1.KeyToPath, optional *bool) {
		if len(items) == 0 {
			add(secret, "", "volume "+volume, optional)
		}
		for _, item := range items {
			add(secret, item.Key, "volume "+volume, optional)
		}
	}

	for _, c := range spec.InitContainers {
		environment(c.Env, c.EnvFrom)
	}
	for _, c := range spec.Containers {
		environment(c.Env, c.EnvFrom)
	}
	for _, c := range spec.EphemeralContainers {
		environment(c.Env, c.EnvFrom)
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.Secret != nil:
			files(volume.Secret.SecretName, volume.Name, volume.Secret.Items, volume.Secret.Optional)
		case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
			add(volume.CSI.NodePublishSecretRef.Name, "", "volume "+volume.Name, nil)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					files(source.Secret.Name, volume.Name, source.Secret.Items, source.Secret.Optional)
				}
			}
		}
	}
	for _, pull := range spec.ImagePullSecrets {
		add(pull.Name, "", "imagePullSecrets", nil)
	}
	return found
}
