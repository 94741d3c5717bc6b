apiVersion: cleanup.excise.dev/v1alpha1
kind: FieldRemoval
metadata: {name: settings, namespace: shop}
spec:
  target: {apiVersion: v1, kind: ConfigMap, name: settings}
  configMapKeys: [legacy.conf]
  labels: [example.com/tier]
  fieldManagers: [old-tool]
