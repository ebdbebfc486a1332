# Every field of a Render object as release 1.0 writes it. Never change this file: add one for a later format.
apiVersion: argocd-templating.io/v1alpha1
kind: Render
metadata:
  name: team-a-shop-87155f165da3a090
  resourceVersion: "7"
spec:
  id: 535f0c1d2e3f4a5b
  entry:
    application: team-a_shop
    project: team-a
    namespace: shop
    cluster: edge
    repository: https://git.example/shop.git
    path: deploy
    chart: shop
    targetRevision: main
    revision: 60bedfa8b56eef6c99aa00e1f04f1dc8f6859e2c
    parameters: 4f53cda18c2baa0c
    env: 44136fa355b3678a
    capabilities: 0a1b2c3d4e5f6a7b
    overridden: Settings
  finishedAt: "2026-12-25T12:00:00.5Z"
  outcome: Blocked
  reads:
    - query: {apiVersion: v1, kind: Secret, namespace: shop, name: login}
      fingerprint: 9c56cc51b374c3ba
    - query: {apiVersion: v1, kind: Node, selector: zone=a}
    - fingerprint: "0000000000000000"
status:
  holder: argocd-repo-server-1
  state: Refreshing
  reads: 3
  claim: {placement: 1a2b3c4d5e6f7a8b, source: 2b3c4d5e6f7a8b9c, revision: 60bedfa8b56eef6c99aa00e1f04f1dc8f6859e2c}
  stale: {reason: Changed, note: Secret shop/login changed}
  unconfirmed: true
  afterFailure: true
  undeployed: Retry
  lastRefresh: "2026-12-25T11:00:00Z"
  failures: 2
  selfCaused: 1
  afterSyncs: 4
  earlierEntries:
    - {renderedAt: "2026-12-24T09:00:00Z", digest: 3c4d5e6f7a8b9c0d, hasRead: true}
