apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: old-settings, namespace: shop}
spec:
  target:
    apiVersion: v1
    kind: ConfigMap
    selector:
      matchLabels: {generation: old}
  backup: {ttl: 7d}
