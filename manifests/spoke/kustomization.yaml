# For a destination cluster other than Argo CD's own: an account for the hub's broker that can only mint.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - account.yaml
  - cluster-role.yaml
