description: Snapshots of the collector, the alerter, the publisher and the exporter.
key: name/position/chunk
schemas: []
partitions: 1
config:
  cleanup.policy: compact
  segment.ms: 600000
  min.cleanable.dirty.ratio: 0.1
  delete.retention.ms: 3600000
