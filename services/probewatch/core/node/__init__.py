"""Finds one node's transitions in what its sources observed."""
