# The cluster after the first sync.
apiVersion: v1
kind: Secret
metadata:
  name: database-credentials
  namespace: shop
data:
  username: YXBw
  password: ZHJhd24tYXQtdGhlLWZpcnN0LXN5bmM= # drawn-at-the-first-sync
