# The policy needs Kubernetes 1.30 or OpenShift 4.17.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - policy.yaml
