"""Keeps the cluster-wide readiness view."""
