# Lets the broker run lookups for one destination: kubectl apply -n NAMESPACE -f destination.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-templating-mint
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [argocd-templating]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating-mint
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-templating-mint
subjects:
  - kind: ServiceAccount
    name: argocd-repo-server
    namespace: argocd
