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
        helm:
          valuesObject:
            # Was {{ .old }}.
            name: '{{ .name }}'
            url: 'https://{{ index .metadata.labels "domain" }}/100%'
            tier: '{{ if .large }}"large" {{- .size }}{{ end }}'
            resources:
              limits:
      destination: {server: '{{ .server }}', namespace: shop}
