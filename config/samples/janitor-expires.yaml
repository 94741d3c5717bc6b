apiVersion: cleanup.excise.dev/v1alpha1
kind: ResourceRemoval
metadata: {name: janitor-expires, namespace: excise-system}
spec:
  mode: Continuous
  target:
    kinds: ["*"]
    exceptKinds: [controllerrevisions.apps]
    all: true
    allNamespaces: true
    dueAt: object.metadata.?annotations[?"janitor/expires"]
  delete: {volumes: Retain}
  notice: 1h
