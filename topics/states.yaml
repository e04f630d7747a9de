description: How each pod, node and workload is now. Partition N holds the nodes of partition N of transitions.
key: cluster/pod/node/uid, cluster/node/node, cluster/workload/namespace/name, or progress-N
schemas: [pod-state.v1, node-state.v1, workload-state.v1, progress.v1]
partitions: 24
config:
  cleanup.policy: compact
  segment.ms: 600000  # a reader that starts reads all that is not yet compacted
  min.cleanable.dirty.ratio: 0.1
  delete.retention.ms: 3600000
  message.timestamp.type: LogAppendTime
