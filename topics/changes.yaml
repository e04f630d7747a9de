description: One record for each thing that happened.
key: cluster/namespace/pod
schemas: [change.v1]
partitions: 12
config:
  retention.ms: 2592000000  # 30 days
