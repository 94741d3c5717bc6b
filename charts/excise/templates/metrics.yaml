{{- if .Values.metrics.enabled }}
{{- $name := include "excise.name" . }}
apiVersion: v1
kind: Service
metadata:
  {{- /* A Service's name must start with a letter, and a release's need not. */}}
  {{- include "excise.meta" (list . (printf "%s%s-metrics" (ternary "x" "" (regexMatch "^[0-9]" $name)) $name)) | nindent 2 }}
spec:
  selector:
    {{- include "excise.selectorLabels" . | nindent 4 }}
  ports:
  - name: metrics
    port: {{ .Values.metrics.port }}
    targetPort: metrics
{{- if .Values.metrics.secure }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "excise.clusterMeta" (list . (printf "%s:metrics-reader" $name)) | nindent 2 }}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
{{- end }}
{{- if .Values.metrics.serviceMonitor.enabled }}
{{- $scraper := printf "%s-scraper" $name }}
{{- if .Values.metrics.secure }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "excise.meta" (list . $scraper) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "excise.meta" (list . $scraper) | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper | quote }}
type: kubernetes.io/service-account-token
---
{{ include "excise.binding" (list . (printf "%s:scraper" $name) "ClusterRole" (printf "%s:metrics-reader" $name) $scraper) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "excise.meta" (list . $name) | nindent 2 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "excise.selectorLabels" . | nindent 6 }}
  endpoints:
  - port: metrics
    interval: {{ .Values.metrics.serviceMonitor.interval }}
    {{- if .Values.metrics.secure }}
    scheme: https
    authorization:
      credentials:
        name: {{ $scraper | quote }}
        key: token
    {{- /* The operator makes its own certificate at each start. */}}
    tlsConfig:
      insecureSkipVerify: true
    {{- end }}
{{- end }}
{{- end }}
