# Two replicas on PostgreSQL and Redis, with Prometheus and Grafana. docs/operations.md says how to start it.
name: turngate

x-replica: &replica
  build: ..
  restart: unless-stopped
  stop_grace_period: 50s  # shutdown.delay + shutdown.drain + 20
  env_file:
    - {path: .env, required: false}  # providers' keys, such as ANTHROPIC_API_KEY
  environment:
    TURNGATE_STORE: postgresql://turngate:${POSTGRES_PASSWORD:?}@postgres/turngate
    TURNGATE_REDIS: redis://redis:6379
    TURNGATE_ADMIN_KEY: ${TURNGATE_ADMIN_KEY:?}
  volumes:
    - ./turngate.yaml:/data/turngate.yaml:ro
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4000/readyz')"]
    interval: 10s

services:
  turngate-1:
    <<: *replica
    ports: ["127.0.0.1:4000:4000"]

  turngate-2:
    <<: *replica
    ports: ["127.0.0.1:4001:4000"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: turngate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, turngate]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]  # counts, reservations and cached replies can all be lost

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # to view only
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/turngate.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/turngate.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/turngate.json:ro

volumes:
  postgres:
  prometheus:
