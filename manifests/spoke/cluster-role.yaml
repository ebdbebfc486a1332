apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: argocd-templating-mint
rules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [argocd-templating]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: argocd-templating-mint
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: argocd-templating-mint
subjects:
  - kind: ServiceAccount
    name: hub-broker
    namespace: argocd-templating
