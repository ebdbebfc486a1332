apiVersion: v1
kind: ConfigMap
metadata:
  name: terraform-outputs
  namespace: autoscaler
data:
  values.yaml: |
    "clusterName": "prod-eu"
    "region": "eu-west-1"
  roleArn: arn:aws:iam::012345678901:role/prod-eu-autoscaler
