{{/* Short enough that every suffix fits in 63 characters. */}}
{{- define "excise.name" -}}
{{- $name := ternary .Release.Name (printf "%s-excise" .Release.Name) (contains "excise" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | replace "." "-" | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "excise.selectorLabels" -}}
app.kubernetes.io/name: excise
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "excise.labels" -}}
{{ include "excise.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
cleanup.excise.dev/protect: "true"
{{- end }}

{{/* Takes the root context and the object's name. */}}
{{- define "excise.clusterMeta" -}}
name: {{ index . 1 | quote }}
labels:
  {{- include "excise.labels" (index . 0) | nindent 2 }}
{{- end }}

{{- define "excise.meta" -}}
namespace: {{ (index . 0).Release.Namespace | quote }}
{{ include "excise.clusterMeta" . }}
{{- end }}

{{/* Takes the root context, the binding's name, the role's kind and name, and the ServiceAccount. */}}
{{- define "excise.binding" -}}
{{- $root := index . 0 -}}
{{- $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include (ternary "excise.meta" "excise.clusterMeta" (eq $kind "Role")) (list $root (index . 1)) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ index . 3 | quote }}
subjects:
- kind: ServiceAccount
  name: {{ index . 4 | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
{{- end }}

{{- define "excise.removals" -}}
[finalizerremovals, secretkeyremovals, resourceremovals, fieldremovals]
{{- end }}
