# Installs all that the broker needs, and no more, for the account argocd/argocd-repo-server.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cluster-role.yaml
  - crd.yaml
  - role.yaml
