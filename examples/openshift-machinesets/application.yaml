apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: cluster-size
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/config.git
    targetRevision: main
    path: examples/openshift-machinesets/source
    plugin:
      name: argocd-templating-v1.0
      parameters:
        - name: values
          string: |
            replicas:
              worker: 4
              infra: 3
  destination:
    server: https://kubernetes.default.svc
    namespace: cluster-config
  syncPolicy:
    automated:
      selfHeal: true
    syncOptions:
      - ServerSideApply=true
      - Validate=false
