# These cases check when the alerts of manifests/monitoring fire. scripts/test-alerts gives them to promtool.
rule_files: [rules.yaml]
tests:
  - name: a healthy broker raises nothing
    interval: 1m
    input_series:
      - {series: 'up{namespace="a", container="argocd-templating-broker"}', values: 1x300}
      - {series: 'argocd_templating_stalest_application_seconds{namespace="a"}', values: 5x300}
      - {series: 'argocd_templating_paused{namespace="a"}', values: 0x300}
      - {series: 'argocd_templating_token_failures_total{namespace="a"}', values: 3x300}
      - {series: 'argocd_templating_watches{namespace="a", state="open"}', values: 9x300}
      - {series: 'argocd_templating_lookups_total{namespace="a", outcome="forbidden"}', values: 0+1x300}
      - {series: 'argocd_templating_certificate_expiry_timestamp_seconds{namespace="a"}', values: 691200x300}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 5h, exp_samples: []}

  - name: a broker that is gone raises one alert
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ArgoCDTemplatingBrokerDown"}', value: 1}

  - name: lasting faults raise theirs
    interval: 1m
    input_series:
      - {series: 'up{namespace="a", container="argocd-templating-broker"}', values: 1x60}
      - {series: 'argocd_templating_stalest_application_seconds{namespace="a"}', values: 0+60x60}
      - {series: 'argocd_templating_paused{namespace="a"}', values: 0x60}
      - {series: 'argocd_templating_token_failures_total{namespace="a"}', values: 0+1x60}
      - {series: 'argocd_templating_watches{namespace="a", state="failing"}', values: 1x60}
      - {series: 'argocd_templating_lookups_total{namespace="a", outcome="unreachable"}', values: 0+1x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="ArgoCDTemplatingApplicationStale"}', value: 1}
          - {labels: '{alertname="ArgoCDTemplatingClusterUnreachable"}', value: 1}
          - {labels: '{alertname="ArgoCDTemplatingTokensFailing"}', value: 1}
          - {labels: '{alertname="ArgoCDTemplatingWatchesFailing"}', value: 1}

  - name: a certificate that has less than a week left raises one alert, whichever replica knows of it
    interval: 1m
    input_series:
      - {series: 'up{namespace="a", container="argocd-templating-broker"}', values: 1x300}
      - {series: 'argocd_templating_certificate_expiry_timestamp_seconds{namespace="a", pod="b"}', values: 612000x300}
      - {series: 'argocd_templating_certificate_expiry_timestamp_seconds{namespace="a", pod="c"}', values: 9000000x300}
    promql_expr_test:
      - {expr: *firing, eval_time: 2h, exp_samples: []}
      - expr: *firing
        eval_time: 4h
        exp_samples:
          - {labels: '{alertname="ArgoCDTemplatingCertificateExpiring"}', value: 1}

  - name: a pause is reported in place of the staleness that it causes
    interval: 1m
    input_series:
      - {series: 'up{namespace="a", container="argocd-templating-broker"}', values: 1x300}
      - {series: 'argocd_templating_stalest_application_seconds{namespace="a"}', values: 0+60x300}
      - {series: 'argocd_templating_paused{namespace="a"}', values: 1x300}
    promql_expr_test:
      - expr: *firing
        eval_time: 5h
        exp_samples:
          - {labels: '{alertname="ArgoCDTemplatingPaused"}', value: 1}
