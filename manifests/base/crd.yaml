# A Render records what one source read. Only the brokers write them, and `kubectl get renders` shows them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renders.argocd-templating.io
spec:
  group: argocd-templating.io
  scope: Namespaced
  names:
    kind: Render
    plural: renders
    singular: render
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Application, type: string, jsonPath: .spec.entry.application}
        - {name: Reads, type: integer, jsonPath: .status.reads}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Last refresh, type: date, jsonPath: .status.lastRefresh}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Revision, type: string, jsonPath: .spec.entry.revision, priority: 1}
        - {name: Holder, type: string, jsonPath: .status.holder, priority: 1}
        - {name: Waiting for, type: string, jsonPath: .status.stale.note, priority: 1}
      # No field is pruned, so that a newer broker loses nothing under an older copy of this definition.
      schema:
        openAPIV3Schema:
          description: One entry of Argo CD's manifest cache, and the lookups that it was rendered from.
          type: object
          properties:
            spec:
              description: The request, the render's outcome, and each query with a fingerprint of its answer.
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              description: The replica that watches the queries, and what it has concluded.
              type: object
              x-kubernetes-preserve-unknown-fields: true
