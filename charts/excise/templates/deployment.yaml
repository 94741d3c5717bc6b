{{- $name := include "excise.name" . }}
{{- if and (gt (int .Values.replicaCount) 1) (not .Values.leaderElection.enabled) }}
{{- fail "replicaCount above 1 needs leaderElection.enabled" }}
{{- end }}
{{- /* The operator reads its catalog once, so a new name for each content is what restarts it. */}}
{{- $catalog := printf "%s-catalog-%s" $name (toYaml .Values.catalog | sha256sum | trunc 8) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "excise.meta" (list . $name) | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- if not .Values.leaderElection.enabled }}
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "excise.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "excise.selectorLabels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name | quote }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
      - name: excise
        {{- with .Values.image }}
        image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
        imagePullPolicy: {{ .pullPolicy }}
        {{- end }}
        args:
        - --leader-elect={{ .Values.leaderElection.enabled }}
        - --health-probe-bind-address=:8081
        - --metrics-bind-address={{ if .Values.metrics.enabled }}:{{ .Values.metrics.port }}{{ else }}0{{ end }}
        - --metrics-secure={{ .Values.metrics.secure }}
        - --admin-service-account={{ if .Values.defaultAccounts.admin.enabled }}{{ $name }}-admin{{ end }}
        - --editor-service-account={{ if .Values.defaultAccounts.editor.enabled }}{{ $name }}-editor{{ end }}
        - --admission-policy={{ $name }}
        - --require-admission-policy={{ .Values.admissionPolicy.enabled }}
        - --concurrency={{ .Values.concurrency }}
        - --history-ttl={{ dig "ttl" "7d" (.Values.history | default dict) }}
        - --v={{ .Values.logVerbosity }}
        {{- if .Values.catalog }}
        - --catalog=/etc/excise/catalog.yaml
        {{- end }}
        {{- with .Values.extraArgs }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - name: health
          containerPort: 8081
        {{- if .Values.metrics.enabled }}
        - name: metrics
          containerPort: {{ .Values.metrics.port }}
        {{- end }}
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
          periodSeconds: 20
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          timeoutSeconds: 5
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          {{- toYaml .Values.securityContext | nindent 10 }}
{{- with .Values.catalog }}
        volumeMounts:
        - {name: catalog, mountPath: /etc/excise, readOnly: true}
      volumes:
      - name: catalog
        configMap:
          name: {{ $catalog | quote }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "excise.meta" (list $ $catalog) | nindent 2 }}
data:
  catalog.yaml: {{ toYaml . | quote }}
{{- end }}
{{- if and (gt (int .Values.replicaCount) 1) .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "excise.meta" (list . $name) | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "excise.selectorLabels" . | nindent 6 }}
{{- end }}
