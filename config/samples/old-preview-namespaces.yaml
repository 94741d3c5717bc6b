apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: old-previews, namespace: excise-system}
spec:
  mode: Continuous
  target:
    apiVersion: v1
    kind: Namespace
    selector:
      matchLabels: {environment: preview}
    olderThan: 7d
  delete: {volumes: Delete}
  notice: 24h
  maxTargets: 20
