apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: my-app
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: my-app-reads-namespaces
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: my-app-reads-namespaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: my-app-reads-namespaces
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: my-app
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: my-app-reads-my-secret
  namespace: default
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [my-secret]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: my-app-reads-my-secret
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: my-app-reads-my-secret
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: my-app
