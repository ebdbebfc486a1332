# The shop, from a chart repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop   # also the release's name
  annotations: {note: "{{ stays }}"}
spec:
  destination: {name: east, namespace: shop}
  sources:
  - path: .
    repoURL: https://git.example/config.git
    targetRevision: main
    plugin:
      name: argocd-templating-v1.0
      parameters:
        # renovate: datasource=helm
        - name: chart
          map:
            repoURL: https://charts.example
            name: shop
            version: "1.2.0"
        - name: skipCrds
          string: "true"
        # The later file wins.
        - name: valueFiles
          array:
            - $chart/values-large.yaml
            - /shop/$ARGOCD_APP_NAMESPACE.yaml
        - name: set
          map:
            replicas: "3"
        - name: setString
          map:
            tag: "1.10"
        - name: expandVariables
          string: "true"
        - name: values
          string: |
            # Comments stay with their values.
            ingress:
              enabled: yes  # for now
            motd: |
              # Not a comment.
              Welcome
        - name: cluster
          string: east

  project: default
---
kind: ConfigMap
metadata:   {name: untouched}
