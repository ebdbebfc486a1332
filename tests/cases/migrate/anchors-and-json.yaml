apiVersion: v1
kind: List
items:
  - apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: anchors, labels: &labels {team: shop}}
    spec:
      destination: {name: in-cluster}
      sources:
        - &config {repoURL: "https://git.example/config.git", ref: values}
        - {<<: *config, ref: null, path: plain}
        - repoURL: https://charts.example
          chart: shop
          helm: {valueFiles: [$values/a.yaml], valuesObject: {labels: *labels}}
---
{
  "apiVersion": "argoproj.io/v1alpha1",
  "kind": "Application",
  "metadata": {"name": "json"},
  "spec": {
    "source": {
      "repoURL": "https://charts.example",
      "chart": "shop",
      "helm": {"releaseName": "web"}
    },
    "destination": {"name": "in-cluster"}
  }
}
