# Makes the repo server send less of each repository. This affects every plugin: see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: argocd-repo-server}
    patch: |-
      - {op: test, path: /spec/template/spec/containers/0/name, value: argocd-repo-server}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --plugin-tar-exclude=.git}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --plugin-use-manifest-generate-paths}
