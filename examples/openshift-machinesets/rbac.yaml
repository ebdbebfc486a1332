apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: cluster-config
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-config-reads-machinesets
  namespace: openshift-machine-api
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cluster-config-reads-machinesets
  namespace: openshift-machine-api
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cluster-config-reads-machinesets
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: cluster-config
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-config-reads-cluster
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [ingresses]
    resourceNames: [cluster]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cluster-config-reads-cluster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-config-reads-cluster
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: cluster-config
