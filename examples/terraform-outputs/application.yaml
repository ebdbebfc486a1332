apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: autoscaler
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/config.git
    targetRevision: main
    path: examples/terraform-outputs/source
    plugin:
      name: argocd-templating-v1.0
      parameters:
        - name: valueFiles
          array: [values-production.yaml, values-prod-eu.yaml]
        - name: ignoreMissingValueFiles
          string: "true"
        - name: valuesFrom
          string: |
            - kind: ConfigMap
              name: terraform-outputs
            - kind: ConfigMap
              name: terraform-outputs
              valuesKey: roleArn
              targetPath: serviceAccount.annotations.eks\.amazonaws\.com/role-arn
  destination:
    server: https://kubernetes.default.svc
    namespace: autoscaler
  syncPolicy:
    automated:
      selfHeal: true
