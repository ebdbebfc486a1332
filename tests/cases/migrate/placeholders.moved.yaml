apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: folders}
spec:
  generators: [{git: {repoURL: "https://git.example/config.git", directories: [{path: plain}, {path: overlay}]}}]
  template:
    metadata: {name: '{{path.basename}}'}
    spec:
      sources:
        - repoURL: https://git.example/config.git
          path: '{{path}}'
          plugin:
            name: argocd-templating-v1.0
            parameters:
              - name: directory
                string: "{}"
        - repoURL: https://charts.example
          chart: shop
          plugin:
            name: argocd-templating-v1.0
            parameters:
              # stays a string
              - name: values
                string: |
                  hosts:
                  - |-
                    {{path.basename}}.example
                  owner: |-
                    {{path.basename}}
      destination: {name: in-cluster, namespace: '{{path.basename}}'}
