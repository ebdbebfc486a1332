# A small Argo CD with the plugin, added as docs/install.md says.
namespace: argocd
resources:
  - crds.yaml
  - settings.yaml
  - controller.yaml
  - repo-server.yaml
  - ../../../manifests/admission-policy
components:
  - ../../../manifests/component
  - ../../../manifests/large-repositories
images:
  - {name: argocd-templating, newName: localhost/argocd-templating, newTag: test}
