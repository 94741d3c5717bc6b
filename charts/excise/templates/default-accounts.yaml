{{- $name := include "excise.name" . }}
{{- $admin := printf "%s:admin" $name }}
{{- range $account, $role := dict "admin" $admin "editor" "edit" }}
{{- if (get $.Values.defaultAccounts $account).enabled }}
{{- $serviceAccount := printf "%s-%s" $name $account }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "excise.meta" (list $ $serviceAccount) | nindent 2 }}
automountServiceAccountToken: false
---
{{ include "excise.binding" (list $ (printf "%s:%s" $name $account) "ClusterRole" $role $serviceAccount) }}
{{- end }}
{{- end }}
{{- if .Values.defaultAccounts.admin.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "excise.clusterMeta" (list . $admin) | nindent 2 }}
rules:
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [namespaces/finalize]
  verbs: [update]
{{- /* For backups, and to create an immutable Secret again. */}}
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}
