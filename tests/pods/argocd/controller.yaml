# The application controller and Redis share one pod.
apiVersion: v1
kind: ServiceAccount
metadata: {name: argocd-application-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: argocd-application-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: argocd-application-controller}]
---
apiVersion: v1
kind: Service
metadata: {name: argocd-redis}
spec:
  selector: {app: controller}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: argocd-application-controller}
spec:
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec:
      serviceAccountName: argocd-application-controller
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: localhost/argocd:test
          args: [redis-server, --save, "", --protected-mode, "no"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: controller
          image: localhost/argocd:test
          args:
            - argocd-application-controller
            - --redis=localhost:6379
            # By default self-heal backs off for up to five minutes.
            - --self-heal-backoff-timeout-seconds=1
            - --self-heal-backoff-cap-seconds=1
            # No periodic refresh may make up for a change that the plugin has missed.
            - --app-resync=3600
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
