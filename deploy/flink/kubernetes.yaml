# One instance each of Flink, Kafka, PostgreSQL, the collector and `serve`. Apply this file in a dedicated
# namespace, after you create the Secrets `ledger` and `hushtally-page`, and the ConfigMap `hushtally`.
# See docs/deployment.md. The collector restarts until the topic exists, and `serve` until `init` has run.
# For the page, run `kubectl port-forward service/serve 8081`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: this-namespace-only}  # Flink, Beam's services and Kafka have no authentication here
spec:
  podSelector: {}
  ingress:
    - from: [{podSelector: {}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: proxy-to-collector}
spec:
  podSelector: {matchLabels: {app: collect}}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {hushtally-proxy: "true"}}}]
      ports: [{port: 8080}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteMany]  # a network file system, so never put a SQLite file on it
  resources: {requests: {storage: 20Gi}}
---
# Kubernetes does not apply fsGroup to most ReadWriteMany volumes, so this job sets the owner. If the
# storage refuses root, make user 9999 the owner in the storage's own settings, and delete the job.
apiVersion: batch/v1
kind: Job
metadata: {name: own-data}
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: own-data
          image: hushtally-worker
          command: [chown, "9999:9999", /data]
          securityContext: {runAsUser: 0, capabilities: {drop: [ALL], add: [CHOWN]}}
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: flink}
data:
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: jobmanager
    taskmanager.rpc.port: 6122
    taskmanager.numberOfTaskSlots: 2
    classloader.resolve-order: parent-first
    taskmanager.memory.process.size: 3g
    taskmanager.memory.task.off-heap.size: 256m
    execution.checkpointing.dir: file:///data/checkpoints
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      containers:
        - name: postgres
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: hushtally}
            - {name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: ledger, key: LEDGER_PASSWORD}}}
            - {name: PGDATA, value: /var/lib/postgresql/data/ledger}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          readinessProbe: {exec: {command: [pg_isready, -h, 127.0.0.1, -U, hushtally]}, timeoutSeconds: 5}
          volumeMounts: [{name: ledger, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: ledger}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec:
  selector: {app: kafka}
  ports: [{port: 9092}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  serviceName: kafka
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      enableServiceLinks: false  # or the image would mistake Kubernetes' KAFKA_PORT variable for a setting
      securityContext: {fsGroup: 1000}
      containers:
        - name: kafka
          image: apache/kafka:4.1.1
          env:
            - {name: KAFKA_NODE_ID, value: "1"}
            - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
            - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@127.0.0.1:9093"}
            - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
            - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093"}
            - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://kafka:9092"}
            - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
            - {name: KAFKA_AUTO_CREATE_TOPICS_ENABLE, value: "false"}
            # There is no replica, so a batch must be on disk before it is acknowledged.
            - {name: KAFKA_LOG_FLUSH_INTERVAL_MESSAGES, value: "1"}
            - {name: KAFKA_LOG_DIRS, value: /var/lib/kafka/data/log}
          resources: {requests: {cpu: 500m, memory: 1536Mi}}
          readinessProbe: {tcpSocket: {port: 9092}}
          volumeMounts: [{name: broker, mountPath: /var/lib/kafka/data}]
  volumeClaimTemplates:
    - metadata: {name: broker}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: topic}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: topic
          image: apache/kafka:4.1.1
          command: [/opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --create,
                    --if-not-exists, --topic, reports, --partitions, "2",
                    --config, message.timestamp.type=LogAppendTime, --config, retention.ms=604800000]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: jobmanager}
spec:
  selector: {app: jobmanager}
  ports: [{name: rpc, port: 6123}, {name: blob, port: 6124}, {name: rest, port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: jobmanager}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: jobmanager}}
  template:
    metadata: {labels: {app: jobmanager}}
    spec:
      securityContext: {runAsUser: 9999, runAsGroup: 9999}
      initContainers:
        - name: check-data
          image: hushtally-worker
          command: [sh, -c, "test -w /data || { echo 'User 9999 cannot write /data. See the job own-data.'; exit 1; }"]
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: launcher  # listed first, so that `kubectl exec` uses it by default
          image: hushtally-worker
          command: [sleep, infinity]
          resources: {requests: {cpu: 100m, memory: 512Mi}}
          envFrom: [{secretRef: {name: ledger}}]
          volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
        - name: jobmanager
          image: hushtally-flink
          args: [jobmanager]
          envFrom: [{configMapRef: {name: flink}}]
          resources: {requests: {cpu: 500m, memory: 1600Mi}}
          readinessProbe: {tcpSocket: {port: 6123}}
          livenessProbe:
            {tcpSocket: {port: 6123},
             initialDelaySeconds: 120, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
          volumeMounts: [{name: data, mountPath: /data}]
        - name: job-server
          image: hushtally-flink
          command: [beam-service, job-server]
          resources: {requests: {cpu: 100m, memory: 1Gi}}
          # It listens on loopback, which a tcpSocket probe cannot reach.
          livenessProbe:
            {exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/8099"]},
             initialDelaySeconds: 120, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
          volumeMounts: [{name: data, mountPath: /data}]
        - name: expansion
          image: hushtally-flink
          command: [beam-service, expansion]
          resources: {requests: {cpu: 100m, memory: 1Gi}}
          livenessProbe:
            {exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/8097"]},
             initialDelaySeconds: 120, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: config, configMap: {name: hushtally}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: taskmanager}
spec:
  selector: {matchLabels: {app: taskmanager}}
  template:
    metadata: {labels: {app: taskmanager}}
    spec:
      securityContext: {runAsUser: 9999, runAsGroup: 9999}
      initContainers:
        - name: check-data
          image: hushtally-worker
          command: [sh, -c, "test -w /data || { echo 'User 9999 cannot write /data. See the job own-data.'; exit 1; }"]
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: taskmanager
          image: hushtally-flink
          args: [taskmanager]
          envFrom: [{configMapRef: {name: flink}}]
          resources: {requests: {cpu: "1", memory: 3Gi}}
          livenessProbe:
            {tcpSocket: {port: 6122},
             initialDelaySeconds: 120, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
          volumeMounts: [{name: data, mountPath: /data}]
        - name: workers  # in the task manager's pod, because they call each other on loopback
          image: hushtally-worker
          command: [python, -m, apache_beam.runners.worker.worker_pool_main, --service_port=50000]
          envFrom: [{secretRef: {name: ledger}}]
          resources: {requests: {cpu: "1", memory: 1Gi}}
          livenessProbe:
            {exec: {command: [bash, -c, ": </dev/tcp/127.0.0.1/50000"]},
             initialDelaySeconds: 120, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
---
# The streaming job deletes nothing, so this applies `retention`.
apiVersion: batch/v1
kind: CronJob
metadata: {name: prune}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: {runAsNonRoot: true, runAsUser: 9999, runAsGroup: 9999}
          initContainers:
            - name: check-data
              image: hushtally-worker
              command: [sh, -c, "test -w /data || { echo 'User 9999 cannot write /data. See the job own-data.'; exit 1; }"]
              resources: {requests: {cpu: 10m, memory: 32Mi}}
              volumeMounts: [{name: data, mountPath: /data}]
          containers:
            - name: prune
              image: hushtally-worker
              command: [hushtally, prune, /config/hushtally.toml]
              envFrom: [{secretRef: {name: ledger}}]
              resources: {requests: {cpu: 250m, memory: 1Gi}}
              volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
          volumes:
            - {name: data, persistentVolumeClaim: {claimName: data}}
            - {name: config, configMap: {name: hushtally}}
---
apiVersion: v1
kind: Service
metadata: {name: collect}
spec:
  selector: {app: collect}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: collect}
spec:
  selector: {matchLabels: {app: collect}}
  template:
    metadata: {labels: {app: collect}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 9999, runAsGroup: 9999}
      containers:
        - name: collect
          image: hushtally-worker
          command: [hushtally, collect, /config/hushtally.toml, --to, "kafka://kafka:9092/reports", --host=0.0.0.0]
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          startupProbe: {tcpSocket: {port: 8080}, failureThreshold: 30}
          readinessProbe: {httpGet: {path: /health, port: 8080}, timeoutSeconds: 5}
          # Not /health, since a restart does not bring Kafka back.
          livenessProbe: {tcpSocket: {port: 8080}, periodSeconds: 30}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes:
        - {name: config, configMap: {name: hushtally}}
---
apiVersion: v1
kind: Service
metadata: {name: serve}
spec:
  selector: {app: serve}
  ports: [{port: 8081}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: serve}
spec:
  selector: {matchLabels: {app: serve}}
  template:
    metadata: {labels: {app: serve}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 9999, runAsGroup: 9999}
      containers:
        - name: serve
          image: hushtally-worker
          command: [hushtally, serve, /config/hushtally.toml, --host=0.0.0.0]
          envFrom: [{secretRef: {name: ledger}}, {secretRef: {name: hushtally-page}}]
          resources: {requests: {cpu: 250m, memory: 1Gi}}
          startupProbe: {tcpSocket: {port: 8081}, failureThreshold: 30}
          readinessProbe: {httpGet: {path: /health, port: 8081}, timeoutSeconds: 5}
          # Not /health, since a restart does not bring the ledger back.
          livenessProbe: {tcpSocket: {port: 8081}, periodSeconds: 30}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes:
        - {name: config, configMap: {name: hushtally}}
