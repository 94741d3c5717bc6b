apiVersion: v1
kind: ServiceAccount
metadata: {name: nightly, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nightly, namespace: shop}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: nightly, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nightly}
subjects:
- {kind: ServiceAccount, name: nightly, namespace: shop}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: shop}
spec:
  schedule: 0 2 * * *
  timeZone: Etc/UTC
  startingDeadlineSeconds: 3600
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 7200
      template:
        spec:
          serviceAccountName: nightly
          restartPolicy: Never
          containers:
          - name: excise
            image: registry.example.com/excise:0.1.0
            command: [/kubectl-excise]
            args: [delete, pods, --all, --where, 'object.status.phase == "Failed"', --max-targets=500, --yes]
