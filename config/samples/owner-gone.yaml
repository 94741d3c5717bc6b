apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: owner-gone, namespace: shop}
spec:
  target:
    kinds: [pods, replicasets.apps, configmaps, secrets]
    all: true
    ownerMissing: true
