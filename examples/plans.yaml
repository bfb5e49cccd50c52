# Each user has a rate of its own: by the weight of its plan, or from an encoder's steps.
broker: embedded
state_dir: state/plans
links:
  sector:
    capacity: 150 Mbps
    min_rate: 1 Mbps
    max_rate: 50 Mbps
    updates_per_hour: 6
    sharing: per-user
    classes:
      gold: {weight: 5}
      basic: {weight: 1, max_rate: 10 Mbps}
  yard:
    capacity: 10 Mbps
    steps: [250 kbps, 500 kbps, 1 Mbps, 2 Mbps]
    updates_per_hour: 4
    sharing: per-user
