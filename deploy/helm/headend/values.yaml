image:
  repository: ""        # required: where you pushed the image of deploy/Dockerfile
  tag: ""               # the chart's appVersion by default
  pullSecrets: []

broker:
  url: ""               # required, such as mqtts://mqtt.example.net:8883
  caSecret: ""          # a Secret with `ca.crt`, if the system's authorities won't do

# The ConfigMap that holds the policy files. A hub can name its own.
policies: headend-policies

# One controller for each entry. See ../two-hubs.yaml.
#   NAME:
#     prefix:          its topic prefix; NAME by default
#     username:        its account on the broker
#     passwordSecret:  a Secret with `password`
#     policies:        another ConfigMap
#     settings:        shadow, warmup and expire_after, as in the daemon's configuration
#     links:           its entries, in order, each with its name or glob as `match`
hubs: {}

storage:
  size: 2Gi
  className: ""         # the cluster's default. SQLite needs a block volume, not NFS

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}

nodeSelector: {}
tolerations: []
