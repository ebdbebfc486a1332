# The shop, from a chart repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop   # also the release's name
  annotations: {note: "{{ stays }}"}
spec:
  destination: {name: east, namespace: shop}
  sources:
  - chart: shop
    repoURL: https://charts.example
    # renovate: datasource=helm
    targetRevision: 1.2.0
    helm:
      # The later file wins.
      valueFiles:
      - values-large.yaml
      - $values/shop/$ARGOCD_APP_NAMESPACE.yaml
      parameters:
      - {name: replicas, value: "3"}
      - {name: tag, value: "1.10", forceString: true}
      valuesObject:
        # Comments stay with their values.
        ingress:
          enabled: yes  # for now
        motd: |
          # Not a comment.
          Welcome
      skipCrds: true

  - repoURL: https://git.example/config.git
    targetRevision: main
    ref: values
  project: default
---
kind: ConfigMap
metadata:   {name: untouched}
