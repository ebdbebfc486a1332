apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
