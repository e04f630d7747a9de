"""Tells what happened to a pod or a workload."""
