"""Readers that turn the kubelet's and the API server's output into observations."""
