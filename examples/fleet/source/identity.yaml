apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-identity
  namespace: {{ .Release.Namespace }}
data:
  name: {{ .Values.cluster | quote }}
  id: {{ (lookup "v1" "Namespace" "" "kube-system").metadata.uid | quote }}
  nodes: {{ (lookup "v1" "Node" "" "").items | default list | len | quote }}
