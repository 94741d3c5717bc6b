apiVersion: cleanup.excise.dev/v1alpha1
kind: FinalizerRemoval
metadata: {name: pond-objects, namespace: excise-system}
spec:
  target:
    kinds: [crd]
    names: [ponds.pond.example.com, frogs.pond.example.com]
  finalizers: [pond.example.com/*]
  delete: {}
  terminatingFor: 0s
  includeContents: true
---
apiVersion: cleanup.excise.dev/v1alpha1
kind: FinalizerRemoval
metadata: {name: pond-finalizers, namespace: excise-system}
spec:
  target:
    kinds: ["*"]
    exceptKinds: ["*.pond.example.com"]
    includeClusterScoped: true
    all: true
    allNamespaces: true
    includeSystemNamespaces: true
  finalizers: [pond.example.com/*]
  maxTargets: 1000
