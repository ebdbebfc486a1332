# Adds the plugin to the community operator's ArgoCD argocd/argocd.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - service-account.yaml
  - argocd.yaml
