# Kafka, Redis, the service, Prometheus and Grafana, reachable from this machine only. The data
# outlives `docker compose down`; `down --volumes` deletes it. `--profile demo` adds a generated shop.
name: fim-stream

services:
  kafka:
    image: &kafka-image apache/kafka:4.1.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      # The volume is formatted with this id, so it must stay the same.
      CLUSTER_ID: ZmltLXN0cmVhbS1rYWZrYQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 90s

  create-topic:
    image: *kafka-image
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic baskets --partitions 4 --replication-factor 1
    depends_on:
      kafka:
        condition: service_healthy

  redis:
    image: redis:8.2
    restart: unless-stopped
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      # While it loads its data, Redis answers with an error and redis-cli still exits 0.
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 60s

  fim:
    build: .
    restart: unless-stopped
    stop_grace_period: 60s
    read_only: true
    tmpfs: /tmp
    ports:
      - 127.0.0.1:8000:8000
    environment:
      FIM_KAFKA: kafka:19092
      FIM_REDIS: redis://redis:6379/0
      FIM_HOST: 0.0.0.0
      # Set FIM_API_TOKEN in place of this before publishing the port more widely.
      FIM_NO_AUTH: "true"
      # The name that Prometheus scrapes.
      FIM_ALLOWED_HOSTS: fim
      FIM_DATA_DIR: /data
    volumes:
      - fim:/data
    depends_on:
      create-topic:
        condition: service_completed_successfully
      redis:
        condition: service_healthy

  # `z` lets a container read a mounted folder under SELinux, and does nothing elsewhere.
  # It has no published port: it checks no Host name, so another site's page could read the itemsets.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./service/prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 60s

  grafana:
    image: grafana/grafana:12.2.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      # Everyone on this machine may look. Nobody can log in, so admin/admin opens nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      # Answers only as localhost, so that another site cannot point its own name here.
      GF_SERVER_ENFORCE_DOMAIN: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/trending.json
      # Each of these would call grafana.com or another outside host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    volumes:
      - ./service/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./service/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./service/grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://localhost:3000/api/health"]
      interval: 10s
      start_period: 120s
    depends_on:
      - prometheus

  # The shop has an embedded service of its own, which forgets it on stopping. No made-up basket
  # gets near the topic, Redis or the history above.
  fim-demo:
    profiles: [demo]
    build: .
    read_only: true
    tmpfs: /tmp
    ports:
      - 127.0.0.1:8001:8000
    environment:
      FIM_STREAM: demo
      FIM_HOST: 0.0.0.0
      FIM_NO_AUTH: "true"
      FIM_ALLOWED_HOSTS: fim-demo
      FIM_DATA_DIR: /tmp/data
      FIM_ROTATE_EVERY: 1m
      FIM_SNAPSHOT_SPAN: 10m
      FIM_RETENTION: 1h

  shop:
    profiles: [demo]
    build: .
    command: simulate --url http://fim-demo:8000
    restart: on-failure
    # As process 1 it would ignore SIGTERM, and be killed after ten seconds.
    init: true
    read_only: true
    tmpfs: /tmp
    healthcheck:
      # It serves nothing, but `up --wait` fails on a disabled check.
      test: [CMD, "true"]
    depends_on:
      fim-demo:
        condition: service_healthy

volumes:
  kafka:
  redis:
  fim:
  prometheus:
  grafana:
