{{- range (lookup "v1" "Namespace" "" "" "argocd-templating.io/tenant=true").items }}
{{- /* Nothing can be created in a namespace that is being deleted, and trying would fail every sync. */}}
{{- if not .metadata.deletionTimestamp }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: {{ .metadata.name | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating-tenant
  namespace: {{ .metadata.name | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: argocd-templating-tenant
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: {{ .metadata.name | quote }}
{{- end }}
{{- end }}
