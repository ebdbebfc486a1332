apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-facts
  namespace: argocd
data:
  name: prod-eu
  domain: apps.prod-eu.example.com
