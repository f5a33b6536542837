# Runs Flink, Kafka and PostgreSQL on one machine. See docs/deployment.md.
name: hushtally

x-flink: &flink
  image: hushtally-flink
  pull_policy: never
  restart: unless-stopped
  volumes: [data:/data]
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.rpc.port: 6122
      taskmanager.numberOfTaskSlots: 2
      classloader.resolve-order: parent-first
      taskmanager.memory.process.size: 3g
      taskmanager.memory.task.off-heap.size: 256m
      execution.checkpointing.dir: file:///data/checkpoints

x-python: &python
  image: hushtally-worker
  pull_policy: never
  user: "9999:9999"
  environment:
    LEDGER_PASSWORD: ${LEDGER_PASSWORD:?choose a password for the ledger}

# A container gets a new network namespace when it restarts, and those that joined the old one are
# cut off. So each shared namespace belongs to a container that only sleeps, as in a Kubernetes pod.
# Restart those only with `docker compose restart`, which also restarts the containers that joined them.
x-network: &network
  image: hushtally-worker
  pull_policy: never
  user: "9999:9999"
  entrypoint: [sleep, infinity]
  init: true
  restart: unless-stopped

x-with-jobmanager: &with-jobmanager
  network_mode: service:jobmanager-network
  depends_on: {jobmanager-network: {condition: service_started, restart: true}}

x-with-taskmanager: &with-taskmanager
  network_mode: service:taskmanager-network
  depends_on: {taskmanager-network: {condition: service_started, restart: true}}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: hushtally
      POSTGRES_PASSWORD: ${LEDGER_PASSWORD:?choose a password for the ledger}
    volumes: [ledger:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, hushtally]
      interval: 5s
      retries: 24

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9094:9094"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093,HOST://:9094
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # There is no replica, so a batch must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data/log
    volumes: [broker:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server=kafka:9092, --list]
      interval: 20s
      start_period: 1m

  topic:
    image: apache/kafka:4.1.1
    depends_on: {kafka: {condition: service_healthy}}
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists
      --topic reports --partitions 2
      --config message.timestamp.type=LogAppendTime --config retention.ms=604800000

  jobmanager-network:
    <<: *network
    networks: {default: {aliases: [jobmanager]}}
    ports: ["127.0.0.1:8081:8081"]

  jobmanager:
    <<: [*flink, *with-jobmanager]
    command: [jobmanager]

  job-server:
    <<: [*flink, *with-jobmanager]
    entrypoint: [beam-service, job-server]

  expansion:
    <<: [*flink, *with-jobmanager]
    entrypoint: [beam-service, expansion]

  # A task manager and its Python workers call each other on loopback.
  taskmanager-network:
    <<: *network
    depends_on: [jobmanager]

  taskmanager:
    <<: [*flink, *with-taskmanager]
    command: [taskmanager]

  workers:
    <<: [*python, *with-taskmanager]
    restart: unless-stopped
    entrypoint: [python, -m, apache_beam.runners.worker.worker_pool_main, --service_port=50000]
    volumes: [data:/data]

  # The streaming job deletes nothing, so this applies `retention` every hour.
  prune:
    <<: *python
    restart: unless-stopped
    init: true
    entrypoint: [sh, -c, "while :; do hushtally prune /config/hushtally.toml; sleep 3600; done"]
    volumes: [data:/data, ".:/config:ro"]
    depends_on: {postgres: {condition: service_healthy}}

  launcher:
    <<: *python
    profiles: [tools]
    entrypoint: [env]
    network_mode: service:jobmanager-network
    volumes: [data:/data, ".:/config:ro"]
    depends_on:
      job-server: {condition: service_started}
      postgres: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

volumes:
  data:
  ledger:
  broker:
