apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-ssh-known-hosts-cm}
data: {ssh_known_hosts: ""}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret}
stringData: {server.secretkey: signs-nothing-since-no-api-server-runs}
---
# Only the test's proxy knows the host downloads.test.
apiVersion: v1
kind: Secret
metadata: {name: argocd-templating-proxy}
stringData: {HTTPS_PROXY: "http://10.88.0.1:3128"}
