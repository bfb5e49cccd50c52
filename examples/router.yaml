# A Linux router shares one radio sector among its DHCP clients.
# Both `headend run` and `headend shape` read this.
broker: mqtt://127.0.0.1:1883
state_dir: state/router
links:
  sector:
    capacity: 150 Mbps
    min_rate: 1 Mbps
    max_rate: 50 Mbps
    updates_per_hour: 6
    sharing: per-user
    classes:
      gold: {weight: 5}
shape:
  direction: both
