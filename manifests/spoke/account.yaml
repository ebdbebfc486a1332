apiVersion: v1
kind: Namespace
metadata:
  name: argocd-templating
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hub-broker
  namespace: argocd-templating
automountServiceAccountToken: false
---
# Kubernetes fills in a token that lasts until this Secret is deleted.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: hub-broker
  namespace: argocd-templating
  annotations:
    kubernetes.io/service-account.name: hub-broker
