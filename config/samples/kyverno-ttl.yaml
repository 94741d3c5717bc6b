apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: kyverno-ttl, namespace: excise-system}
spec:
  mode: Continuous
  target:
    kinds: ["*", namespaces]
    selector:
      matchExpressions: [{key: cleanup.kyverno.io/ttl, operator: Exists}]
    allNamespaces: true
    dueAt: object.metadata.labels["cleanup.kyverno.io/ttl"]
  delete: {volumes: Retain}
  notice: 1h
