broker:
  url: mqtt://broker:1883
http: 0.0.0.0:9464
state_dir: /var/lib/headend
time_scale: 10                 # a day passes in under three hours
links:
  "node-*":
    capacity: 2 Mbps
    min_rate: 20 kbps
    max_rate: 200 kbps
    updates_per_hour: 500
    bucket: 10
    policy: hfc.npz
