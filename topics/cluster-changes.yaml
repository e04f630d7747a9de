description: The correlator's own input. It has each cluster's states in one order, and the correlator's ticks.
key: none, as the partition is that of the cluster's name
schemas: [state-bundle.v1, tick.v1, bundle.v1]
partitions: 4
config:
  retention.ms: 86400000  # 1 day, as what is lost here is forwarded again from states
  max.message.bytes: 8388608
  message.timestamp.type: LogAppendTime
