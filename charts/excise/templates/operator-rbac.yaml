{{- $name := include "excise.name" . }}
{{- $operator := printf "%s:operator" $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "excise.meta" (list . $name) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "excise.clusterMeta" (list . $operator) | nindent 2 }}
rules:
- apiGroups: [cleanup.excise.dev]
  resources: {{ include "excise.removals" . }}
  verbs: [get, list, watch, delete]
- apiGroups: [cleanup.excise.dev]
  resources: [finalizerremovals/status, secretkeyremovals/status, resourceremovals/status, fieldremovals/status]
  verbs: [patch]
- apiGroups: [cleanup.excise.dev]
  resources: [removalrecords]
  verbs: [get, list, create, update, deletecollection]
- apiGroups: [cleanup.excise.dev]
  resources: [removalbackups]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [""]
  resources: [namespaces, serviceaccounts]
  verbs: [get, list, watch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [{{ $name | quote }}]
  verbs: [get, list, watch]
{{- with .Values.impersonation.serviceAccountNames }}
- apiGroups: [""]
  resources: [serviceaccounts]
  {{- if not (has "*" .) }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [impersonate]
{{- end }}
{{- if and .Values.metrics.enabled .Values.metrics.secure }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
---
{{ include "excise.binding" (list . $operator "ClusterRole" $operator $name) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "excise.meta" (list . $operator) | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name | quote }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- range $account := list "admin" "editor" }}
{{- if (get $.Values.defaultAccounts $account).enabled }}
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: ["{{ $name }}-{{ $account }}"]
  verbs: [impersonate]
{{- end }}
{{- end }}
---
{{ include "excise.binding" (list . $operator "Role" $operator $name) }}
