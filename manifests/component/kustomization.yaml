# Adds the plugin to a kustomization of Argo CD's own manifests.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../base
patches:
  - path: repo-server.yaml
replacements:
  # The sidecars run the programs of Argo CD's image: kustomize, git, ssh and argocd-k8s-auth.
  - source:
      kind: Deployment
      name: argocd-repo-server
      fieldPath: spec.template.spec.containers.[name=argocd-repo-server].image
    targets:
      - select: {kind: Deployment, name: argocd-repo-server}
        fieldPaths:
          - spec.template.spec.containers.[name=argocd-templating-runner].image
          - spec.template.spec.containers.[name=argocd-templating-broker].image
