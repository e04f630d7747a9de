"""Decides which of a node's transitions to announce, and keeps its hours."""
