# A trial of the whole: docker compose -f deploy/compose/compose.yaml up --build
# Status page 127.0.0.1:9464, Prometheus 127.0.0.1:9090, Grafana 127.0.0.1:3000.
# The broker has no passwords, so it has no port on the host. For production, see ../mosquitto.
name: headend

x-headend: &headend
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  broker:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    networks: [mqtt]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - broker:/mosquitto/data

  daemon:
    <<: *headend
    command: [run, /etc/headend/headend.yaml]
    depends_on: [broker]
    networks: [mqtt, default]
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./headend.yaml:/etc/headend/headend.yaml:ro
      - ../../examples/hfc.npz:/etc/headend/hfc.npz:ro
      - state:/var/lib/headend

  users:
    <<: *headend
    build: {context: ../.., dockerfile: deploy/Dockerfile, args: {INSTALL: whole}}
    command: [users, /etc/headend/headend.yaml, --link, node-1, --load, "18:84",
              --peaks-per-day, "4", --duration, 24h, --snapshot]
    depends_on: {daemon: {condition: service_healthy}}
    healthcheck: {disable: true}
    networks: [mqtt]
    volumes:
      - ./headend.yaml:/etc/headend/headend.yaml:ro
      - ../../examples/hfc.npz:/etc/headend/hfc.npz:ro

  prometheus:
    image: prom/prometheus:v2.53.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/headend.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/headend.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/headend.yml:ro
      - ../grafana/headend.json:/etc/grafana/dashboards/headend.json:ro

networks:
  mqtt: {internal: true}

volumes:
  broker:
  state:
  prometheus:
