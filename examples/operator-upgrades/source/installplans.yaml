{{- range (lookup "operators.coreos.com/v1alpha1" "InstallPlan" .Release.Namespace "").items }}
{{- $allowed := true }}
{{- range .spec.clusterServiceVersionNames }}
{{- $allowed = and $allowed (has . $.Values.allowedVersions) }}
{{- end }}
{{- if $allowed }}
---
apiVersion: operators.coreos.com/v1alpha1
kind: InstallPlan
metadata:
  name: {{ .metadata.name }}
  namespace: {{ .metadata.namespace }}
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false,ServerSideApply=true,Validate=false
spec:
  approved: true
{{- end }}
{{- end }}
