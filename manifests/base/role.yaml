# This role holds the broker's rights in Argo CD's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-templating-broker
  namespace: argocd
rules:
  - apiGroups: [argoproj.io]
    resources: [appprojects]
    verbs: [list, watch]
  # These ConfigMaps hold Argo CD's settings, and the switch that pauses refreshing.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-cm, argocd-templating]
    verbs: [list, watch]
  # Renders record what each source read, and Leases show which replicas are alive.
  - apiGroups: [argocd-templating.io]
    resources: [renders]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating-broker
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-templating-broker
subjects:
  - kind: ServiceAccount
    name: argocd-repo-server
    namespace: argocd
