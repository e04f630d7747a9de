"""Answers a person's questions, from Kafka, from one process or from a server."""
