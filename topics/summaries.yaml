description: One record for each troubled probe and hour, and one for the rest of each node.
key: cluster/namespace/pod
schemas: [summary.v1, node-summary.v1]
partitions: 12
config:
  retention.ms: 7776000000  # 90 days
