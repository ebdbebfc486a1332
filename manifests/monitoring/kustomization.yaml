# These resources are for the Prometheus operator and Grafana's dashboard sidecar. Apply network-policy.yaml separately,
# after reading its first lines.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
resources:
  - pod-monitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: argocd-templating-dashboard
    files: [argocd-templating.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
