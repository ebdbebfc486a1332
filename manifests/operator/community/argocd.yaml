# This file has only the fields to add to an existing ArgoCD. Apply it with --server-side, and never delete it.
apiVersion: argoproj.io/v1beta1
kind: ArgoCD
metadata:
  name: argocd
  namespace: argocd
spec:
  repo:
    serviceaccount: argocd-repo-server
    mountsatoken: false
    labels:
      argocd-templating.io/broker: "true"
    env:
      # By default the repo server sends a repository to a plugin in pieces of 1 KiB, which is slow.
      - {name: ARGOCD_CMP_CHUNK_SIZE, value: "1048576"}
    initContainers:
      - name: argocd-templating-install
        image: argocd-templating:1.0.0
        args: [install, /opt/argocd-templating]
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {cpu: 500m, memory: 128Mi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: argocd-templating-program, mountPath: /opt/argocd-templating}
    # The operator runs a sidecar that names no image from Argo CD's own image.
    sidecarContainers:
      # The runner executes tenants' templates, so it gets no credentials.
      - name: argocd-templating-runner
        command: [/opt/argocd-templating/argocd-templating, runner]
        resources:
          requests: {cpu: 50m, memory: 192Mi}
          # This fits --max-renders Kustomize renders, so a render hits its own limit before the container does.
          limits: {cpu: "2", memory: 10Gi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: argocd-templating-program, mountPath: /opt/argocd-templating, readOnly: true}
          - {name: argocd-templating-sockets, mountPath: /run/argocd-templating}
          - {name: argocd-templating-tmp, mountPath: /tmp}
          - {name: plugins, mountPath: /home/argocd/cmp-server/plugins}
      # The broker holds the credentials. It has no readiness probe, since a failing one would take the repo server away
      # from every Application.
      - name: argocd-templating-broker
        command: [/opt/argocd-templating/argocd-templating, broker]
        envFrom:
          - secretRef: {name: argocd-templating-proxy, optional: true}
        args:
          - --clusters-dir=/etc/argocd-templating/clusters
          - --chart-credentials-dir=/etc/argocd-templating/chart-credentials
        ports:
          - {name: templating, containerPort: 8085}
        livenessProbe:
          httpGet: {path: /healthz, port: templating}
          periodSeconds: 30
          timeoutSeconds: 10
          failureThreshold: 4
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {cpu: "1", memory: 1Gi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        volumeMounts:
          - {name: argocd-templating-program, mountPath: /opt/argocd-templating, readOnly: true}
          - {name: argocd-templating-sockets, mountPath: /run/argocd-templating}
          - {name: argocd-templating-broker-tmp, mountPath: /tmp}
          - {name: tls-certs, mountPath: /app/config/tls, readOnly: true}
          - {name: ssh-known-hosts, mountPath: /app/config/ssh, readOnly: true}
          - {name: argocd-templating-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
          - {name: argocd-templating-clusters, mountPath: /etc/argocd-templating/clusters, readOnly: true}
          - name: argocd-templating-chart-credentials
            mountPath: /etc/argocd-templating/chart-credentials
            readOnly: true
    volumes:
      - {name: argocd-templating-program, emptyDir: {}}
      - {name: argocd-templating-sockets, emptyDir: {}}
      - {name: argocd-templating-tmp, emptyDir: {}}
      - {name: argocd-templating-broker-tmp, emptyDir: {}}
      - name: argocd-templating-token
        projected:
          sources:
            - serviceAccountToken: {path: token, expirationSeconds: 3600}
            - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
            - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
      - name: argocd-templating-clusters
        secret: {secretName: argocd-templating-clusters, optional: true}
      - name: argocd-templating-chart-credentials
        secret: {secretName: argocd-templating-chart-credentials, optional: true}
