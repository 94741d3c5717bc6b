{{- $name := include "excise.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "excise.clusterMeta" (list . (printf "%s:view" $name)) | nindent 2 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
- apiGroups: [cleanup.excise.dev]
  resources: {{ include "excise.removals" . }}
  verbs: [get, list, watch]
- apiGroups: [cleanup.excise.dev]
  resources: [removalrecords, removalbackups]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "excise.clusterMeta" (list . (printf "%s:edit" $name)) | nindent 2 }}
    {{- if .Values.rbac.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
- apiGroups: [cleanup.excise.dev]
  resources: {{ include "excise.removals" . }}
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [cleanup.excise.dev]
  resources: [removalrecords]
  verbs: [get, list, watch]
- apiGroups: [cleanup.excise.dev]
  resources: [removalbackups]
  verbs: [get, list, watch, delete]
- apiGroups: [cleanup.excise.dev]
  resources: [editors]
  verbs: [use]
