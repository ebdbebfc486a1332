apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      containers:
        - name: autoscaler
          image: registry.example.com/autoscaler:{{ .Chart.AppVersion }}
          args:
            - --cluster={{ required "clusterName is needed" .Values.clusterName }}
            - --region={{ .Values.region }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
