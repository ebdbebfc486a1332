# What the broker may do in every namespace. It reads no tenant's data as itself.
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
  # A refresh is a patch. manifests/admission-policy narrows it.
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
