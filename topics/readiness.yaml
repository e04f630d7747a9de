description: Each node's answers, which are also its heartbeat.
key: cluster/node
schemas: [readiness.v1]
partitions: 12
config:
  retention.ms: 600000  # a snapshot is worthless after its lease
  segment.ms: 600000
  max.message.bytes: 8388608
  message.timestamp.type: LogAppendTime  # caps the lease of a node whose clock is ahead
