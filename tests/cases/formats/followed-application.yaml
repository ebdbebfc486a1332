# An Application under Argo CD 3.4, and the Render objects that release 1.0 wrote for it. Never change this file.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop, namespace: argocd, uid: 0239c818-28fa-4518-b57c-8137f56e9e4d, resourceVersion: '300'}
spec:
  destination: {namespace: team-a, server: 'https://kubernetes.default.svc'}
  project: default
  sources:
  - name: named
    path: d
    plugin:
      env:
      - {name: B, value: '1'}
      - {name: A, value: '2'}
      name: argocd-templating-v1.0
      parameters:
      - {name: releaseName, string: d}
    repoURL: git://127.0.0.1:45491/repo
    targetRevision: main
  - path: e
    plugin:
      env:
      - {name: B, value: '1'}
      - {name: A, value: '2'}
      name: argocd-templating-v1.0
      parameters:
      - {name: releaseName, string: e}
    repoURL: git://127.0.0.1:45491/repo
    targetRevision: main
  - {ref: values, repoURL: 'git://127.0.0.1:45491/repo', targetRevision: main}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
status:
  sync:
    comparedTo:
      destination: {namespace: team-a, server: 'https://kubernetes.default.svc'}
      source: {repoURL: ''}
      sources:
      - name: named
        path: d
        plugin:
          env:
          - {name: B, value: '1'}
          - {name: A, value: '2'}
          name: argocd-templating-v1.0
          parameters:
          - {name: releaseName, string: d}
        repoURL: git://127.0.0.1:45491/repo
        targetRevision: main
      - path: e
        plugin:
          env:
          - {name: B, value: '1'}
          - {name: A, value: '2'}
          name: argocd-templating-v1.0
          parameters:
          - {name: releaseName, string: e}
        repoURL: git://127.0.0.1:45491/repo
        targetRevision: main
      - {ref: values, repoURL: 'git://127.0.0.1:45491/repo', targetRevision: main}
    revisions: [8b118e17b0c596d6165b0bfed758aea2f2b10827, 8b118e17b0c596d6165b0bfed758aea2f2b10827, 8b118e17b0c596d6165b0bfed758aea2f2b10827]
    status: Synced
  controllerNamespace: argocd
---
apiVersion: argocd-templating.io/v1alpha1
kind: Render
metadata: {name: shop-3564b05aee96aee4, resourceVersion: '238'}
spec:
  entry: {application: shop, capabilities: f59349c8856a3a84, env: 0dad738b0d0c832c, namespace: team-a, parameters: 5ce4fbe4dc8e0e43,
    path: d, project: default, repository: 'git://127.0.0.1:45491/repo', revision: 8b118e17b0c596d6165b0bfed758aea2f2b10827,
    targetRevision: main}
  finishedAt: '2026-12-29T13:14:12.404759269Z'
  id: f5e1b3543b3a1431
  outcome: Rendered
  reads:
  - fingerprint: 04fec039aefddc8e
    query: {apiVersion: v1, kind: ConfigMap, name: input, namespace: team-a}
status:
  claim: {placement: 5cb857fc9f1afdc5, revision: 8b118e17b0c596d6165b0bfed758aea2f2b10827, source: 9b9446fb8ab1a2a1}
  holder: me
  reads: 1
  state: Current
---
apiVersion: argocd-templating.io/v1alpha1
kind: Render
metadata: {name: shop-a50d9b0738582be4, resourceVersion: '257'}
spec:
  entry: {application: shop, capabilities: f59349c8856a3a84, env: 0dad738b0d0c832c, namespace: team-a, parameters: 7ab9ba9268f3cb0a,
    path: e, project: default, repository: 'git://127.0.0.1:45491/repo', revision: 8b118e17b0c596d6165b0bfed758aea2f2b10827,
    targetRevision: main}
  finishedAt: '2026-12-29T13:14:12.734208617Z'
  id: 445a6566ac41d353
  outcome: Rendered
  reads:
  - fingerprint: 04fec039aefddc8e
    query: {apiVersion: v1, kind: ConfigMap, name: input, namespace: team-a}
status:
  claim: {placement: 5cb857fc9f1afdc5, revision: 8b118e17b0c596d6165b0bfed758aea2f2b10827, source: 0a9ccd067f9c0869}
  holder: me
  reads: 1
  state: Current
