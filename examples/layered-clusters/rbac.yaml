apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: argocd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-cluster-facts
  namespace: argocd
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-facts]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-cluster-facts
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: read-cluster-facts
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: argocd
