"""Writes the readiness view to Redis."""
