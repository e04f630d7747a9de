"""Kafka, Redis, settings and telemetry."""
