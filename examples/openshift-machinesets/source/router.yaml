apiVersion: operator.openshift.io/v1
kind: IngressController
metadata:
  name: default
  namespace: openshift-ingress-operator
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  replicas: {{ (lookup "v1" "Node" "" "" "node-role.kubernetes.io/infra").items | default list | len | max 2 }}
