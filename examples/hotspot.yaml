# A hotspot whose access server speaks RADIUS. Both `headend run` and `headend radius` read this.
broker: embedded
state_dir: state/hotspot
links:
  "sector-*":
    capacity: 150 Mbps
    min_rate: 1 Mbps
    max_rate: 50 Mbps
    updates_per_hour: 6
    sharing: per-user
    warmup: 0s  # for a trial. Without it, a new link first waits to learn who is there.
    classes:
      gold: {weight: 5}
      basic: {weight: 1, max_rate: 10 Mbps}
radius:
  listen: 127.0.0.1:1813
  link_from: Called-Station-Id
  class_from: Class
  clients:
    - {address: 127.0.0.1, secret_file: nas.secret, coa_port: 3799}
  coa: mikrotik
