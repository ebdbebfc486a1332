apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
  sources:
    - ref: config
      repoURL: https://git.example/config.git
      path: plain
      plugin:
        name: argocd-templating-v1.0
        parameters:
          - name: directory
            string: "{}"
    - repoURL: https://git.example/config.git
      path: .
      plugin:
        name: argocd-templating-v1.0
        parameters:
          - name: chart
            map:
              repoURL: oci://registry.example/charts
              name: shop
              version: "1.x"
          - name: releaseNamespace
            string: other
          - name: setFile
            map:
              banner: /banner.txt
    - repoURL: git@git.example:config.git
      path: overlay
      plugin:
        name: argocd-templating-v1.0
        parameters:
          - name: kustomize
            string: |
              images: ["shop:2"] # by the pipeline
    - plugin:
        name: argocd-templating-v1.0
        parameters:
          - name: directory
            string: |
              recurse: true
      repoURL: https://git.example/config.git
      path: plain
    - repoURL: https://git.example/config.git
      path: overlay
      plugin:
        name: argocd-templating-v1.0
        parameters:
          - name: directory
            string: |
              include: '*'
