"""What probewatch writes to Kafka and Redis. Fields are added, never changed or removed."""
