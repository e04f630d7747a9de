"""Writes changes back as Kubernetes Events."""
