apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: operator-upgrades
spec:
  groups:
    - name: operators
      rules:
        - alert: OperatorUpgradeFailed
          expr: csv_abnormal{phase="Failed"} > 0
          annotations:
            summary: "{{ $labels.name }} failed to install"
