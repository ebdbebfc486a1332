apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: prod-eu
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/config.git
    targetRevision: main
    path: examples/layered-clusters/source/clusters/prod-eu
    plugin:
      name: argocd-templating-v1.0
  destination:
    server: https://kubernetes.default.svc
    namespace: argocd
  syncPolicy:
    automated:
      selfHeal: true
