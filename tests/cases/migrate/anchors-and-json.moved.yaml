apiVersion: v1
kind: List
items:
  - apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: anchors, labels: &labels {team: shop}}
    spec:
      destination: {name: in-cluster}
      sources:
        - ref: null
          path: plain
          repoURL: https://git.example/config.git
          plugin:
            name: argocd-templating-v1.0
            parameters:
              - name: directory
                string: "{}"
        - repoURL: https://git.example/config.git
          path: .
          plugin:
            name: argocd-templating-v1.0
            parameters:
              - name: chart
                map:
                  repoURL: https://charts.example
                  name: shop
                  version: ""
              - name: valueFiles
                array:
                  - /a.yaml
              - name: values
                string: |
                  labels:
                    team: shop
---
{
  "apiVersion": "argoproj.io/v1alpha1",
  "kind": "Application",
  "metadata": {"name": "json"},
  "spec": {
    "source": {
      "repoURL": "https://charts.example",
      "chart": "shop",
      "plugin": {
        "name": "argocd-templating-v1.0",
        "parameters": [
          {
            "name": "releaseName",
            "string": "web"
          }
        ]
      }
    },
    "destination": {"name": "in-cluster"}
  }
}
