# Apply this to a destination cluster other than Argo CD's own.
# It gives the hub's broker an account that can only mint tokens.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - cluster-role.yaml
