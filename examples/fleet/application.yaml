apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: identity
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters: {}
  template:
    metadata:
      name: identity-{{ .nameNormalized }}
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/config.git
        targetRevision: main
        path: examples/fleet/source
        plugin:
          name: argocd-templating-v1.0
          parameters:
            - name: cluster
              string: "{{ .name }}"
            - name: setString
              map:
                cluster: "{{ .name }}"
      destination:
        name: "{{ .name }}"
        namespace: telemetry
      syncPolicy:
        automated:
          selfHeal: true
