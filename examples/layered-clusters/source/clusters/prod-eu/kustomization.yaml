apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../groups/production
helmGlobals:
  chartHome: ../../charts
helmCharts:
  - name: apps
    releaseName: prod-eu
    namespace: argocd
    valuesFile: values.yaml.gotmpl
patches:
  - target: {kind: Application, name: cert-manager}
    patch: |
      - {op: replace, path: /spec/source/targetRevision, value: canary}
