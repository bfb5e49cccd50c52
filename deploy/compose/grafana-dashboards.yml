apiVersion: 1
providers:
  - name: headend
    type: file
    options: {path: /etc/grafana/dashboards}
