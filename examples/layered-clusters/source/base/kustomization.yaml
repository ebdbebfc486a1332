apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
helmGlobals:
  chartHome: ../charts
helmCharts:
  - name: apps
    releaseName: base
    namespace: argocd
    valuesFile: values.yaml
