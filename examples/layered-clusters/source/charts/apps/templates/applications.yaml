{{- $facts := (lookup "v1" "ConfigMap" .Release.Namespace "cluster-facts").data }}
{{- range $name, $application := .Values.applications }}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    cluster: {{ $facts.name }}
  annotations:
    argocd.argoproj.io/sync-wave: {{ $application.wave | quote }}
spec:
  project: default
  source:
    repoURL: {{ $.Values.repoURL }}
    path: {{ $name }}
    targetRevision: main
    {{- with $application.values }}
    helm:
      valuesObject: {{- toYaml . | nindent 8 }}
    {{- end }}
  destination:
    server: https://kubernetes.default.svc
    namespace: {{ $name }}
{{- end }}
