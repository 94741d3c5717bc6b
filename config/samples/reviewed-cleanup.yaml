apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: legacy-config, namespace: shop}
spec:
  target:
    apiVersion: v1
    kind: ConfigMap
    selector:
      matchLabels: {app: legacy}
  maxTargets: 500
  dryRun: true
