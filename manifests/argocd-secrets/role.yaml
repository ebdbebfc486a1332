# RBAC cannot select by label, so this covers every Secret in Argo CD's namespace, its signing key included.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-templating-secrets
  namespace: argocd
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating-secrets
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-templating-secrets
subjects:
  - kind: ServiceAccount
    name: argocd-repo-server
    namespace: argocd
