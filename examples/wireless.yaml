# One sector of a wireless base station: the thesis's small link, 4 to 10 channels.
# headend train examples/wireless.yaml --load 1.2:4.4 --holding 180s
broker: embedded
prefix: headend
http: 127.0.0.1:9464
state_dir: state/wireless
links:
  "sector-*":
    capacity: 2 Mbps
    min_rate: 200 kbps
    max_rate: 500 kbps
    updates_per_hour: 50
    bucket: 10
    policy: wireless.npz
    expire_after: 10 min  # devices fade out without a departure, so the feed must send heartbeats
