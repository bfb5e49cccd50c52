# helm install isp deploy/helm/headend -f deploy/helm/two-hubs.yaml
image:
  repository: registry.example.net/headend
broker:
  url: mqtts://mqtt.example.net:8883
  caSecret: broker-ca
hubs:
  north:
    prefix: isp/north
    username: headend-north
    passwordSecret: headend-north
    links:
      - match: "node-*"
        capacity: 2 Mbps
        min_rate: 20 kbps
        max_rate: 200 kbps
        updates_per_hour: 500
        policy: hfc.npz
  south:
    prefix: isp/south
    username: headend-south
    passwordSecret: headend-south
    links:
      - match: "sector-*"
        capacity: 2 Mbps
        min_rate: 200 kbps
        max_rate: 500 kbps
        updates_per_hour: 50
        policy: wireless.npz
      - match: "*"
        capacity: 2 Mbps
        min_rate: 20 kbps
        max_rate: 200 kbps
        updates_per_hour: 500
        policy: hfc.npz
