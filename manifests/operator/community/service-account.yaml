# Without an account of its own, the operator's repo server runs as `default`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-repo-server
  namespace: argocd
automountServiceAccountToken: false
