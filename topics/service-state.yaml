description: Snapshots of the collector, the alerter and the publisher.
key: name/position/chunk
schemas: []
partitions: 1
config:
  cleanup.policy: compact
  segment.ms: 600000
  min.cleanable.dirty.ratio: 0.1
  delete.retention.ms: 3600000
