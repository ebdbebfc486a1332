# Apply this only for a broker with --argocd-repository-secrets or --argocd-cluster-secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - role.yaml
