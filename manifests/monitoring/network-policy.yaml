# Opens the broker's metrics where the repo server has a NetworkPolicy already, as in Argo CD's own manifests.
# Where it has none, do not apply this: as the only policy, it would close the repo server's other ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: argocd-templating-metrics
spec:
  podSelector:
    matchLabels:
      argocd-templating.io/broker: "true"
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {}
      ports:
        - {protocol: TCP, port: 8085}
