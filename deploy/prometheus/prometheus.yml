global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files:
  - rules.yml

scrape_configs:
  # The rules know the job by this name. List one target for each hub.
  - job_name: headend
    static_configs:
      - targets: ["127.0.0.1:9464"]
  # Add the gateways that you run: `radius` is on port 9465, and `shape` on 9466.
  - job_name: headend-gateway
    static_configs:
      - targets: []
