clusterName: ""
region: us-east-1
serviceAccount:
  annotations: {}
resources: {}
