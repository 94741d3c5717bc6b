apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: janitor-ttl, namespace: excise-system}
spec:
  mode: Continuous
  target:
    kinds: ["*"]
    exceptKinds: [controllerrevisions.apps]
    all: true
    allNamespaces: true
    dueAt: object.metadata.?annotations[?"janitor/ttl"]
  delete: {volumes: Retain}
  notice: 1h
---
apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: janitor-ttl-namespaces, namespace: excise-system}
spec:
  mode: Continuous
  target:
    kinds: [namespaces]
    selector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: Exists}]
    dueAt: object.metadata.?annotations[?"janitor/ttl"]
  delete: {volumes: Retain}
  notice: 1h
  maxTargets: 10
