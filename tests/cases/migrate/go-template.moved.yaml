apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  goTemplate: true
  generators: [{clusters: {}}]
  template:
    metadata: {name: 'shop-{{ .name }}'}
    spec:
      source:
        repoURL: https://charts.example
        chart: shop
        targetRevision: '{{ .metadata.labels.version }}'
        plugin:
          name: argocd-templating-v1.0
          parameters:
            - name: values
              string: |
                # Was { { .old }}.
                name: {{ .name | quote }}
                url: {{ printf "https://%v/100%%" (index .metadata.labels "domain") | quote }}
                tier: "{{ if .large }}\"large\"{{ .size | quote | trimPrefix `"` | trimSuffix `"` }}{{ end }}"
                resources:
                  {} # limits:
            - name: cluster
              string: "{{ .server }}"
      destination: {server: '{{ .server }}', namespace: shop}
