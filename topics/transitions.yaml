description: Batches from agents and the collector, and the compactor's ticks.
key: cluster/node
schemas: [batch.v1, tick.v1]
partitions: 24
config:
  retention.ms: 259200000  # 3 days
  max.message.bytes: 8388608
  message.timestamp.type: LogAppendTime  # the compactor's only clock
