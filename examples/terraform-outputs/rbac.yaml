apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: autoscaler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-terraform-outputs
  namespace: autoscaler
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [terraform-outputs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-terraform-outputs
  namespace: autoscaler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: read-terraform-outputs
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: autoscaler
