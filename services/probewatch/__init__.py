"""Kubernetes probe results as a stream of true state changes."""
