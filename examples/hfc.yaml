# The upstream of a hybrid fibre-coaxial node: the thesis's large link, 10 to 100 channels.
# headend train examples/hfc.yaml --load 18:84 --holding 180s
broker: embedded
prefix: headend
http: 127.0.0.1:9464
state_dir: state/hfc
links:
  "node-*":
    capacity: 2 Mbps
    min_rate: 20 kbps
    max_rate: 200 kbps
    updates_per_hour: 500
    bucket: 10
    policy: hfc.npz
