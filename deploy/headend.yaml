# /etc/headend/headend.yaml, to go with systemd/ and mosquitto/. Put in your own broker and links.
broker:
  url: mqtts://localhost:8883
  username: headend
  password_file: broker-password
  ca_file: ca.crt
prefix: headend
http: 127.0.0.1:9464
state_dir: /var/lib/headend
shadow: true                   # decides, but steers nobody; remove this to go live
links:
  "node-*":
    capacity: 2 Mbps
    min_rate: 20 kbps
    max_rate: 200 kbps
    updates_per_hour: 500
