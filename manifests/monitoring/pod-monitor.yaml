apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: argocd-templating
spec:
  selector:
    matchLabels:
      argocd-templating.io/broker: "true"
  podMetricsEndpoints:
    - port: templating
      path: /metrics
