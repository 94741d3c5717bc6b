apiVersion: cleanup.excise.dev/v1alpha1
kind: FinalizerRemoval
metadata: {name: retired-backup-agent, namespace: excise-system}
spec:
  mode: Continuous
  target: {kinds: ["*"], includeClusterScoped: true, all: true, allNamespaces: true}
  finalizers: [backup.example.com/snapshot]
  terminatingFor: 10m
