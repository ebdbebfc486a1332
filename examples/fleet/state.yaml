# One cluster of the fleet.
apiVersion: v1
kind: Namespace
metadata:
  name: kube-system
  uid: 6f1d2c3e-8a47-4b0e-9c55-0d2f7a9e41b8
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
