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
        - repoURL: https://charts.example
          chart: shop
          helm:
            valuesObject:
              owner: '{{path.basename}}' # stays a string
              hosts: ['{{path.basename}}.example']
      destination: {name: in-cluster, namespace: '{{path.basename}}'}
