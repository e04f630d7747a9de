"""Decides which of a node's transitions to announce as changes, keeps its pods' states, and sums up its hours.

Each node has one ledger. `fold` routes records to it, `machine` applies them, and `state` is what it remembers.
Nothing here reads a clock or does I/O, so the same records always give the same outputs with the same ids.
"""
