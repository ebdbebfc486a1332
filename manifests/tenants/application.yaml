apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: argocd-templating-tenants
  namespace: argocd
  annotations:
    # Self-heal would back off for minutes when several namespaces appear in a row.
    argocd-templating.io/on-change: sync
spec:
  project: argocd-templating-tenants
  destination: {server: https://kubernetes.default.svc, namespace: argocd-templating-tenants}
  source:
    repoURL: https://git.example.com/platform/argocd-templating.git
    path: manifests/tenants/source
    plugin:
      name: argocd-templating-v1.0
  syncPolicy:
    automated: {prune: true, selfHeal: true, allowEmpty: true}
---
# This project may bind roles in every namespace, so keep it to administrators.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: argocd-templating-tenants
  namespace: argocd
spec:
  # The kustomization copies the Application's repository here.
  sourceRepos: [https://git.example.com/platform/argocd-templating.git]
  destinations:
    - {server: https://kubernetes.default.svc, namespace: "*"}
  namespaceResourceWhitelist:
    - {group: "", kind: ServiceAccount}
    - {group: rbac.authorization.k8s.io, kind: RoleBinding}
