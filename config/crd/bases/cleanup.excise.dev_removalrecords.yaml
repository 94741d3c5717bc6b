---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: removalrecords.cleanup.excise.dev
spec:
  group: cleanup.excise.dev
  names:
    kind: RemovalRecord
    listKind: RemovalRecordList
    plural: removalrecords
    singular: removalrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.ownerReferences[0].kind
      name: Kind
      type: string
    - jsonPath: .metadata.ownerReferences[0].name
      name: Removal
      type: string
    - jsonPath: .page
      name: Page
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RemovalRecord is one page of the results of a Once run that has more of them than its status holds.
          Only the operator writes it, and it goes with its removal.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          format:
            description: format is the version of this record's layout. Every later
              release reads it.
            format: int32
            minimum: 1
            type: integer
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          page:
            description: page is the record's index in the removal's status.run.records.
            format: int32
            minimum: 0
            type: integer
          results:
            description: results says what became of each object. An object is entered
              before it is written to.
            items:
              description: Result is what became of one object.
              properties:
                approved:
                  description: 'approved is all that a run with expectPlan may do
                    to the object: what it takes off, and "(delete)".'
                  items:
                    maxLength: 512
                    type: string
                  maxItems: 128
                  type: array
                  x-kubernetes-list-type: atomic
                blockers:
                  description: blockers are the things that keep the object or refuse
                    the change.
                  items:
                    description: Blocker is one thing that keeps an object or refuses
                      a change to it.
                    properties:
                      kind:
                        description: kind is Finalizer, Webhook, or the kind of the
                          object that is in the way.
                        maxLength: 512
                        type: string
                      message:
                        description: message says how it is in the way and what to
                          do.
                        maxLength: 2048
                        type: string
                      name:
                        description: name is the name of the finalizer, webhook or
                          object.
                        maxLength: 512
                        type: string
                      namespace:
                        description: namespace is set for an object in a namespace.
                        maxLength: 63
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  maxItems: 16
                  type: array
                  x-kubernetes-list-type: atomic
                deletion:
                  description: deletion is there when Excise sent a DELETE and read
                    the reply.
                  properties:
                    outcome:
                      description: 'outcome is what the reply meant at the time: Deleted,
                        Terminating, NotFound or Replaced.'
                      maxLength: 64
                      type: string
                    response:
                      description: 'response is what the server sent: Status or Object.'
                      maxLength: 64
                      type: string
                  required:
                  - outcome
                  - response
                  type: object
                message:
                  description: message gives the cause and what to do about it.
                  maxLength: 2048
                  type: string
                outcome:
                  description: |-
                    outcome is Removed, Deleted, Planned, AlreadyAbsent, NotFound, Replaced, Protected, Skipped, Waiting,
                    Terminating or Blocked. It is judged from the object, not from the HTTP code.
                  maxLength: 64
                  type: string
                reason:
                  description: reason says why the object is Blocked, Terminating
                    or Waiting.
                  maxLength: 64
                  type: string
                remaining:
                  description: remaining lists the finalizers still on the object.
                  items:
                    maxLength: 512
                    type: string
                  maxItems: 128
                  type: array
                  x-kubernetes-list-type: atomic
                removed:
                  description: removed lists the finalizers, keys or fields that went;
                    in a dry run, those that would go.
                  items:
                    maxLength: 512
                    type: string
                  maxItems: 128
                  type: array
                  x-kubernetes-list-type: atomic
                target:
                  description: target is the object.
                  properties:
                    apiVersion:
                      description: apiVersion is the group and version through which
                        the object was read.
                      maxLength: 512
                      type: string
                    kind:
                      description: kind is the object's kind.
                      maxLength: 512
                      type: string
                    name:
                      description: name is the object's name.
                      maxLength: 512
                      type: string
                    namespace:
                      description: namespace is empty for a cluster-scoped object.
                      maxLength: 63
                      type: string
                    uid:
                      description: uid is the incarnation that was meant. It is empty
                        when none was found.
                      maxLength: 128
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                warnings:
                  description: warnings name copies that remain, things that may leak,
                    and writers that may undo the removal.
                  items:
                    maxLength: 2048
                    type: string
                  maxItems: 16
                  type: array
                  x-kubernetes-list-type: atomic
              required:
              - outcome
              - target
              type: object
            maxItems: 500
            type: array
            x-kubernetes-list-type: atomic
        required:
        - format
        - page
        - results
        type: object
    served: true
    storage: true
    subresources: {}
