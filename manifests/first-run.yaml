# This first Application deploys Argo CD's example chart, unchanged, under a name that comes from a Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: my-app
  labels:
    # This label makes the operator let Argo CD deploy here. Other installations ignore it.
    argocd.argoproj.io/managed-by: argocd
---
apiVersion: v1
kind: Secret
metadata:
  name: my-secret
  namespace: my-app
stringData:
  city: lisbon
---
# Lookups run as the account of this name in the destination namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: argocd-templating
  namespace: my-app
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: argocd-templating
  namespace: my-app
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [my-secret]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: argocd-templating
  namespace: my-app
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: argocd-templating
subjects:
  - kind: ServiceAccount
    name: argocd-templating
    namespace: my-app
---
# Only projects that may deploy to my-app can read as its account.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: my-app
  namespace: argocd
spec:
  sourceRepos: [https://github.com/argoproj/argocd-example-apps.git]
  destinations:
    - {server: https://kubernetes.default.svc, namespace: my-app}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: my-app
  namespace: argocd
spec:
  project: my-app
  destination: {server: https://kubernetes.default.svc, namespace: my-app}
  source:
    repoURL: https://github.com/argoproj/argocd-example-apps.git
    path: helm-guestbook
    plugin:
      name: argocd-templating-v1.0
      parameters:
        - name: valuesTemplate
          string: |
            fullnameOverride: guestbook-{{ fromSecret "my-app" "my-secret" "city" | b64dec }}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
