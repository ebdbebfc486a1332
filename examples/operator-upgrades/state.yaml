apiVersion: operators.coreos.com/v1alpha1
kind: InstallPlan
metadata:
  name: install-4bq9z
  namespace: logging
spec:
  approval: Manual
  approved: false
  clusterServiceVersionNames: [logging-operator.v6.1.1]
---
apiVersion: operators.coreos.com/v1alpha1
kind: InstallPlan
metadata:
  name: install-t8m2c
  namespace: logging
spec:
  approval: Manual
  approved: false
  clusterServiceVersionNames: [logging-operator.v6.2.0]
---
apiVersion: operator.open-cluster-management.io/v1
kind: Klusterlet
metadata:
  name: klusterlet
spec:
  clusterName: prod-eu
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: installplans.operators.coreos.com
spec:
  group: operators.coreos.com
  scope: Namespaced
  names: {kind: InstallPlan, plural: installplans}
  versions: [{name: v1alpha1, served: true, storage: true}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: klusterlets.operator.open-cluster-management.io
spec:
  group: operator.open-cluster-management.io
  scope: Cluster
  names: {kind: Klusterlet, plural: klusterlets}
  versions: [{name: v1, served: true, storage: true}]
