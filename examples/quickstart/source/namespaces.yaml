{{- range $ns := (lookup "v1" "Namespace" "" "").items }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $ns.metadata.name }}
  labels:
    city: {{ fromSecret "default" "my-secret" "city" | b64dec | quote }}
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
