# Gives each namespace with the label argocd-templating.io/tenant=true the account that its lookups run as.
# Commit this folder to a repository of yours, name that in application.yaml, and apply it once.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - tenant-role.yaml
  - application.yaml
replacements:
  - source: {kind: Application, fieldPath: spec.source.repoURL}
    targets:
      - select: {kind: AppProject}
        fieldPaths: [spec.sourceRepos.0]
