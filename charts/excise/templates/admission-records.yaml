{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-records" (include "excise.name" .) }}
{{- /* A Role with a wildcard covers records too, and nothing else vouches for the history or for a notice. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "excise.clusterMeta" (list . $name) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [cleanup.excise.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [removalrecords]
  matchConditions:
  - name: not-the-operator
    expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "excise.name" . }}'
  validations:
  - expression: >-
      [object, oldObject].all(o, o == null || !(has(o.history) || has(o.notices))) || (oldObject != null &&
      object.?history == oldObject.?history && object.?notices == oldObject.?notices && object.page == oldObject.page &&
      object.format == oldObject.format && object.metadata.?labels == oldObject.metadata.?labels)
    reason: Forbidden
    message: only the operator writes the history and notices
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "excise.clusterMeta" (list . $name) | nindent 2 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- end }}
