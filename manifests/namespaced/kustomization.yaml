# Use this in place of ../base to grant no cluster-wide right. Start the broker with --application-namespaces, and apply
# destination.yaml in each namespace whose Applications use lookups.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
resources:
  - ../base
  - applications.yaml
patches:
  - target: {kind: ClusterRole|ClusterRoleBinding}
    patch: |-
      $patch: delete
      apiVersion: rbac.authorization.k8s.io/v1
      kind: ClusterRole
      metadata: {name: argocd-templating-broker}
