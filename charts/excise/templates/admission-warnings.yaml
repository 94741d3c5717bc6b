{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-warnings" (include "excise.name" .) }}
{{- /* A policy of its own, because a binding's action holds for all of a policy's validations. */}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "excise.clusterMeta" (list . $name) | nindent 2 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [cleanup.excise.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: {{ include "excise.removals" . }}
  variables:
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  {{- /* At each sync Flux strips the fields of every manager whose name starts with kubectl. */}}
  - name: strippedByFlux
    expression: >-
      oldObject != null && request.options.?fieldManager.orValue('').startsWith('kubectl') &&
      'kustomize.toolkit.fluxcd.io/name' in object.metadata.?labels.orValue({}) &&
      variables.annotations[?'kustomize.toolkit.fluxcd.io/reconcile'].orValue('') != 'disabled' &&
      variables.annotations[?'kustomize.toolkit.fluxcd.io/ssa'].orValue('').lowerAscii() in ['', 'override']
  - name: brake
    expression: "'kubectl excise suspend -n ' + request.namespace + ' ' + request.resource.resource + '/' + request.name"
  validations:
  {{- range $field := list "suspend" "dryRun" }}
  - expression: >-
      !(variables.strippedByFlux && object.spec.?{{ $field }}.orValue(false) && !oldObject.spec.?{{ $field }}.orValue(false))
    messageExpression: >-
      'the next Flux sync takes spec.{{ $field }} off again, and the removal then runs; set it in Git, or stop the removal with: ' + variables.brake
  {{- end }}
  - expression: >-
      oldObject != null || !('helm.sh/hook' in variables.annotations) ||
      !variables.annotations[?'helm.sh/hook-delete-policy'].orValue('').contains('hook-succeeded')
    message: >-
      with the delete policy hook-succeeded, Helm deletes this removal before it has done its work, and still reports success;
      take that policy off, or make the hook a Job that runs kubectl-excise
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "excise.clusterMeta" (list . $name) | nindent 2 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Warn]
{{- end }}
