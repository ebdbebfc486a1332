# This role holds in every namespace. The broker reads no tenant's data with its own account.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: argocd-templating-broker
rules:
  # Lookups run as this account of the destination namespace.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [argocd-templating]
    verbs: [create]
  # The broker asks for a refresh with a patch. manifests/admission-policy narrows this right.
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: argocd-templating-broker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: argocd-templating-broker
subjects:
  - kind: ServiceAccount
    name: argocd-repo-server
    namespace: argocd
