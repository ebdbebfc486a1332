apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: prod-x7k2p-worker-eu-west-1a
  namespace: openshift-machine-api
spec:
  replicas: 1
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machine-role: worker
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: prod-x7k2p-worker-eu-west-1b
  namespace: openshift-machine-api
spec:
  replicas: 1
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machine-role: worker
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: prod-x7k2p-infra-eu-west-1a
  namespace: openshift-machine-api
spec:
  replicas: 1
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machine-role: infra
---
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: prod-x7k2p-gpu-eu-west-1a
  namespace: openshift-machine-api
spec:
  replicas: 1
  template:
    metadata:
      labels:
        machine.openshift.io/cluster-api-machine-role: gpu
---
apiVersion: v1
kind: Node
metadata:
  name: infra-1
  labels:
    node-role.kubernetes.io/infra: ""
---
apiVersion: v1
kind: Node
metadata:
  name: infra-2
  labels:
    node-role.kubernetes.io/infra: ""
---
apiVersion: v1
kind: Node
metadata:
  name: infra-3
  labels:
    node-role.kubernetes.io/infra: ""
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels:
    node-role.kubernetes.io/worker: ""
---
apiVersion: config.openshift.io/v1
kind: Ingress
metadata:
  name: cluster
spec:
  domain: apps.prod.example.com
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  scope: Namespaced
  names: {kind: MachineSet, plural: machinesets}
  versions: [{name: v1beta1, served: true, storage: true}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingresses.config.openshift.io
spec:
  group: config.openshift.io
  scope: Cluster
  names: {kind: Ingress, plural: ingresses}
  versions: [{name: v1, served: true, storage: true}]
