# This Deployment has the names and volumes that the component relies on in Argo CD's own.
apiVersion: v1
kind: ServiceAccount
metadata: {name: argocd-repo-server}
---
apiVersion: v1
kind: Service
metadata: {name: argocd-repo-server}
spec:
  selector: {app: repo-server}
  ports: [{port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-repo-server}
spec:
  replicas: 2
  selector: {matchLabels: {app: repo-server}}
  template:
    metadata: {labels: {app: repo-server}}
    spec:
      serviceAccountName: argocd-repo-server
      # OpenShift would pick a user id like this one. No image has an entry for it in /etc/passwd.
      securityContext: {runAsUser: 1000680000, runAsGroup: 0, fsGroup: 1000680000}
      containers:
        - name: argocd-repo-server
          image: localhost/argocd:test
          args: [argocd-repo-server, --redis=argocd-redis:6379]
          readinessProbe:
            httpGet: {path: /healthz, port: 8084}
            initialDelaySeconds: 5
            periodSeconds: 1
            timeoutSeconds: 10
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
            - {name: tls-certs, mountPath: /app/config/tls}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: plugins, emptyDir: {}}
        - {name: tls-certs, configMap: {name: argocd-tls-certs-cm}}
        - {name: ssh-known-hosts, configMap: {name: argocd-ssh-known-hosts-cm}}
