apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-database-credentials
  namespace: shop
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [database-credentials]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-database-credentials
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: read-database-credentials
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: shop
