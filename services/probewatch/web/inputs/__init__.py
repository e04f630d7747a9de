"""What feeds the history: Kafka, a cluster's API server, or a recording."""
