apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: unreferenced, namespace: shop}
spec:
  target:
    kinds: [secrets, persistentvolumeclaims]
    all: true
    olderThan: 30d
    where: >-
      !has(object.metadata.ownerReferences) &&
      object.metadata.?labels.?owner.orValue("") != "helm"
  delete: {volumes: Delete}
  ifInUse: Skip
  dryRun: true
