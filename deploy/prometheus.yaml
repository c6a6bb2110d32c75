global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # Each replica by its own address. Through a load balancer, counters would jump between them.
  - job_name: turngate
    static_configs:
      - targets: ["turngate-1:4000", "turngate-2:4000"]
