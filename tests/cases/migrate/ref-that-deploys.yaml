apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  destination: {server: "https://kubernetes.default.svc", namespace: shop}
  sources:
    - ref: config
      repoURL: https://git.example/config.git
      path: plain
    - repoURL: oci://registry.example/charts/shop
      path: .
      targetRevision: 1.x
      helm:
        fileParameters: [{name: banner, path: $config/banner.txt}]
        namespace: other
    - repoURL: git@git.example:config.git
      path: overlay
      kustomize:
        images: ["shop:2"] # by the pipeline
    - directory: {recurse: true, recursive: true}
      repoURL: https://git.example/config.git
      path: plain
    - repoURL: https://git.example/config.git
      path: overlay
      directory: {recurse: false}
