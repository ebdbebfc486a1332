{{- range (lookup "machine.openshift.io/v1beta1" "MachineSet" "openshift-machine-api" "").items }}
{{- $role := index .spec.template.metadata.labels "machine.openshift.io/cluster-api-machine-role" }}
{{- if hasKey $.Values.replicas $role }}
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: {{ .metadata.name }}
  namespace: openshift-machine-api
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  replicas: {{ get $.Values.replicas $role }}
{{- end }}
{{- end }}
