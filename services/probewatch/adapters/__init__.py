"""Reaches Kafka, Kubernetes and Redis."""
