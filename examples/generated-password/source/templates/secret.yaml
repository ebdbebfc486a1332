{{- $name := printf "%s-credentials" .Release.Name }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  username: {{ .Values.username | b64enc }}
  {{- if $live }}
  password: {{ $live.data.password }}
  {{- else }}
  password: {{ randAlphaNum 32 | b64enc }}
  {{- end }}
