"""Reaches the API server and the kubelet."""
