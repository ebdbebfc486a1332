apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
helmGlobals:
  chartHome: ../../charts
helmCharts:
  - name: apps
    releaseName: production
    namespace: argocd
    valuesFile: values.yaml
