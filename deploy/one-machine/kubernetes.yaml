# The collector and `serve`, on one node with cronjob.yaml. See docs/one-machine.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: hushtally}
spec:
  # It holds the ledger and the inbox. Use a block volume, because SQLite is unsafe on NFS or SMB.
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: hushtally-collect}
spec:
  selector: {app: hushtally-collect}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hushtally-collect}
spec:
  strategy: {type: Recreate}  # a folder has only one collector
  selector: {matchLabels: {app: hushtally-collect}}
  template:
    metadata: {labels: {app: hushtally-collect, volume: hushtally}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {runAsNonRoot: true, runAsUser: 9999, fsGroup: 9999, fsGroupChangePolicy: OnRootMismatch}
      affinity:  # one node mounts the volume, and the first of these pods chooses it
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {volume: hushtally}}}
      containers:
        - name: collect
          image: hushtally-worker  # built from deploy/Dockerfile
          # The exact counters stay on the pod's loopback, which `kubectl port-forward` reaches.
          command: [hushtally, collect, /etc/hushtally/hushtally.toml,
                    --to, /var/lib/hushtally/incoming, --host=0.0.0.0, --operator-port=9464]
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 60}  # it first seals its inbox
          readinessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 5}
          # Not /health, since a restart does not mend a full disk.
          livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 30}
          volumeMounts:
            - {name: config, mountPath: /etc/hushtally, readOnly: true}
            - {name: data, mountPath: /var/lib/hushtally}
      volumes:
        - {name: config, configMap: {name: hushtally}}
        - {name: data, persistentVolumeClaim: {claimName: hushtally}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hushtally-serve}  # the page has no TLS
spec:
  podSelector: {matchLabels: {app: hushtally-serve}}
  ingress:
    - from: [{podSelector: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: hushtally-serve}
spec:
  selector: {app: hushtally-serve}
  ports: [{port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hushtally-serve}
spec:
  selector: {matchLabels: {app: hushtally-serve}}
  template:
    metadata: {labels: {app: hushtally-serve, volume: hushtally}}
    spec:
      automountServiceAccountToken: false
      securityContext:
        {runAsNonRoot: true, runAsUser: 9999, fsGroup: 9999, fsGroupChangePolicy: OnRootMismatch}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {volume: hushtally}}}
      containers:
        - name: serve
          image: hushtally-worker
          command: [hushtally, serve, /etc/hushtally/hushtally.toml, --host=0.0.0.0]
          envFrom: [{secretRef: {name: hushtally-page}}]
          resources: {requests: {cpu: 250m, memory: 1Gi}}
          startupProbe: {tcpSocket: {port: 8081}, failureThreshold: 30}
          readinessProbe: {httpGet: {path: /health, port: 8081}, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: 8081}, periodSeconds: 30}
          volumeMounts:
            - {name: config, mountPath: /etc/hushtally, readOnly: true}
            - {name: data, mountPath: /var/lib/hushtally, readOnly: true}
      volumes:
        - {name: config, configMap: {name: hushtally}}
        - {name: data, persistentVolumeClaim: {claimName: hushtally}}
