apiVersion: policy.open-cluster-management.io/v1beta1
kind: OperatorPolicy
metadata:
  name: tracing-operator
spec:
  remediationAction: enforce
  complianceType: musthave
  upgradeApproval: Automatic
  subscription:
    name: tracing-operator
    namespace: tracing
    channel: '{{ fromConfigMap "tracing" "settings" "channel" }}'
