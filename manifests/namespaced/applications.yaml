# Apply this in each further namespace of --application-namespaces: kubectl apply -n NAMESPACE -f applications.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-templating-refresh
rules:
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating-refresh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-templating-refresh
subjects:
  - kind: ServiceAccount
    name: argocd-repo-server
    namespace: argocd
