# The whole pipeline on a laptop, following the bundled recording as if it were happening now. See docs/install.md.
name: probewatch

x-settings: &settings
  PROBEWATCH_KAFKA: kafka:19092
  PROBEWATCH_REDIS: redis://redis:6379
  PROBEWATCH_API_SERVER: http://recording:8080
  PROBEWATCH_KUBELET_LOG: /var/lib/probewatch/kubelet.log
  PROBEWATCH_PARTITIONS: "2"
  PROBEWATCH_LISTEN: 127.0.0.1:9470

x-service: &service
  build: {context: ., dockerfile: deploy/Dockerfile}
  environment: *settings
  restart: on-failure
  depends_on:
    topics: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9470/healthz')"]
    interval: 5s
    start_period: 20s

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:9092"]
      interval: 10s
      timeout: 15s
      start_period: 60s

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --save, ""]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 5s}

  alertmanager:
    image: prom/alertmanager:v0.28.1
    ports: ["127.0.0.1:9093:9093"]
    healthcheck: {test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/healthy"], interval: 5s}

  topics:
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [topics, apply]
    environment: *settings
    depends_on:
      kafka: {condition: service_healthy}

  recording:
    <<: *service
    command: [demo, "--serve=0.0.0.0:8080"]
    volumes: ["node:/var/lib/probewatch"]

  agent:
    <<: *service
    command: [agent, --node=lab-node, "--kubelet-url=http://recording:8080", --state-dir=/var/lib/probewatch/agent]
    environment:
      <<: *settings
      PROBEWATCH_REDIS: ""  # here `view` fills Redis, as it would for a whole cluster
    volumes: ["node:/var/lib/probewatch"]
    depends_on:
      recording: {condition: service_healthy}

  collector: {<<: *service, command: [collector]}
  compactor: {<<: *service, command: [compactor]}
  correlator: {<<: *service, command: [correlator]}
  view: {<<: *service, command: [view]}
  publisher: {<<: *service, command: [publisher]}

  alerter:
    <<: *service
    command: [alerter, "--alertmanagers=http://alertmanager:9093", "--page-url=http://127.0.0.1:9480"]
    environment:
      <<: *settings
      PROBEWATCH_RULES: '{"PodNeverReady": {"for": "10s"}, "PodUnready": {"for": "30s"}}'  # to fit seven minutes

  web:
    <<: *service
    # Docker forwards the port to the container's own address, where `serve` wants a token or a proxy's login. It has
    # neither here, since the port is on the laptop's loopback and all that it shows is the bundled, public recording.
    # It checks no Host header on that address, so for a real cluster's data give it --web-token-file instead.
    command: [serve, "--listen=0.0.0.0:9480", --login-by-proxy, --history-file=/var/lib/probewatch/history.sqlite]
    ports: ["127.0.0.1:9480:9480"]
    volumes: ["history:/var/lib/probewatch"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9480/healthz')"]
      interval: 5s
      start_period: 20s

volumes:
  node: {}
  history: {}
