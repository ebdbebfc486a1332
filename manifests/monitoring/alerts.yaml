apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: argocd-templating
spec:
  groups:
    - name: argocd-templating
      rules:
        - alert: ArgoCDTemplatingBrokerDown
          expr: up{container="argocd-templating-broker"} == 0 or absent(up{container="argocd-templating-broker"})
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A broker does not answer.
            description: Renders with lookups fail while it is down. Read the argocd-templating-broker container's log.
        - alert: ArgoCDTemplatingApplicationStale
          expr: max by (namespace) (argocd_templating_stalest_application_seconds and argocd_templating_paused == 0) > 600
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: An Application has waited over ten minutes for new cluster data.
            description: Find it with `kubectl get renders -n {{ $labels.namespace }}`, and give its name to `doctor`.
        - alert: ArgoCDTemplatingClusterUnreachable
          expr: sum by (namespace) (rate(argocd_templating_lookups_total{outcome="unreachable"}[10m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Lookups cannot reach an API server.
            description: Their renders fail, and nothing is pruned. The broker's log names the cluster.
        - alert: ArgoCDTemplatingTokensFailing
          expr: sum by (namespace) (rate(argocd_templating_token_failures_total[10m])) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The broker cannot mint tokens.
            description: A destination lacks the account argocd-templating, or the broker lacks the right to mint there.
        - alert: ArgoCDTemplatingWatchesFailing
          expr: sum by (namespace) (argocd_templating_watches{state="failing"}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Some data that Applications read cannot be watched.
            description: Changes to it go unnoticed. `argocd-templating doctor APPLICATION` names the read and the fix.
        - alert: ArgoCDTemplatingCertificateExpiring
          expr: min by (namespace) (argocd_templating_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A certificate that a source remembers expires within a week.
            description: >-
              Unless it lives under three weeks, its renewal is overdue.
              `argocd-templating status` names the Application.
        - alert: ArgoCDTemplatingPaused
          expr: max by (namespace) (argocd_templating_paused) == 1
          for: 4h
          labels: {severity: info}
          annotations:
            summary: Refreshing has been paused for four hours.
            description: Remove the key `paused` from the ConfigMap {{ $labels.namespace }}/argocd-templating to resume.
