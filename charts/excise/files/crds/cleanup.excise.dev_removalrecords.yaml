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
            description: |-
              results says what became of up to 500 objects, in the form of a removal's status.results. An object is entered
              before it is written to. The list has no schema, since checking one would cost the API server more than half of
              what it takes to change the objects.
            x-kubernetes-preserve-unknown-fields: true
        required:
        - format
        - page
        - results
        type: object
    served: true
    storage: true
    subresources: {}
