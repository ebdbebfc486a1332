# The Application's own lookup runs in a namespace of its own, so that no tenant shares its right to list Namespaces.
apiVersion: v1
kind: Namespace
metadata:
  name: argocd-templating-tenants
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: argocd-templating-tenants
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: argocd-templating-tenants
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: argocd-templating-tenants
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: argocd-templating-tenants
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: argocd-templating-tenants
