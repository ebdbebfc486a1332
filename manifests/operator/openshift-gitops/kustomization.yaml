# Adds the plugin to OpenShift GitOps' default ArgoCD. Copy this file for an ArgoCD with another namespace or name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openshift-gitops
resources:
  - ../community
patches:
  - target: {kind: ArgoCD}
    patch: |-
      - {op: replace, path: /metadata/name, value: openshift-gitops}
