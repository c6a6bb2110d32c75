apiVersion: 1
providers:
  - {name: turngate, type: file, options: {path: /etc/grafana/dashboards}}
