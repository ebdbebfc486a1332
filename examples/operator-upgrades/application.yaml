apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: operator-upgrades
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/config.git
    targetRevision: main
    path: examples/operator-upgrades/source
    plugin:
      name: argocd-templating-v1.0
      parameters:
        - name: values
          string: |
            allowedVersions: [logging-operator.v6.1.0, logging-operator.v6.1.1]
            policyVersions: [tracing-operator.v3.4.0]
        - name: exclude
          array: ["files/*"]
        - name: verbatim
          array: [alerts.yaml]
  destination:
    server: https://kubernetes.default.svc
    namespace: logging
  syncPolicy:
    automated:
      selfHeal: true
