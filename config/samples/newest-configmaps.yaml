apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: old-configmaps, namespace: shop}
spec:
  mode: Continuous
  target:
    kinds: [configmaps]
    selector:
      matchLabels: {generated: "true"}
    keepNewest: {count: 3, perLabel: app}
  ifInUse: Skip
