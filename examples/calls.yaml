# A small link for the generated log calls.csv: 2 to 25 channels.
# headend train examples/calls.yaml --trace examples/calls.csv
broker: embedded
prefix: headend
http: 127.0.0.1:9464
state_dir: state/calls
links:
  office:
    capacity: 10 Mbps
    min_rate: 400 kbps
    max_rate: 5 Mbps
    updates_per_hour: 15
    bucket: 10
    policy: calls.npz
