# Helm does not wait for a removal that is a hook, but it does wait for a Job. This one deletes the Job "migrate".
apiVersion: v1
kind: ServiceAccount
metadata:
  name: remove-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: remove-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
rules:
- {apiGroups: [batch], resources: [jobs], resourceNames: [migrate], verbs: [get, delete]}
# The plugin looks whether the namespace is protected.
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: remove-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: remove-migration}
subjects:
- {kind: ServiceAccount, name: remove-migration, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: remove-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: remove-migration
      restartPolicy: Never
      containers:
      - name: excise
        image: {{ required "image" .Values.image | quote }}
        command: [/kubectl-excise]
        args: [delete, job/migrate, "--namespace={{ .Release.Namespace }}", --timeout=4m, --yes]
