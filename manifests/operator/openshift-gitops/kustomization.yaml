# For OpenShift GitOps' default ArgoCD. Copy this file for one with another namespace or name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openshift-gitops
resources:
  - ../community
patches:
  - target: {kind: ArgoCD}
    patch: |-
      - {op: replace, path: /metadata/name, value: openshift-gitops}
