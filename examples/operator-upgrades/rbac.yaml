apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: logging
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-installplans
  namespace: logging
rules:
  - apiGroups: [operators.coreos.com]
    resources: [installplans]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-installplans
  namespace: logging
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: read-installplans
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: logging
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: logging-reads-klusterlet
rules:
  - apiGroups: [operator.open-cluster-management.io]
    resources: [klusterlets]
    resourceNames: [klusterlet]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: logging-reads-klusterlet
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: logging-reads-klusterlet
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: logging
