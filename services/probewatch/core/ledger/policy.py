"""The thresholds that the ledger works with."""

from typing import NamedTuple

from probewatch.contracts.times import HOUR


class Policy(NamedTuple):
    """The ledger's thresholds. Its spans of time are in seconds."""

    flap_changes: int = 6
    flap_seconds: float = 600
    silent_seconds: float = 180
    close_after: float = 300  # An hour waits this long after its end for the last counts.
    revise_for: float = 6 * HOUR  # A closed hour can be revised for this long.
    evidence_wait: float = 30  # A restart waits this long for an Event that gives its cause.
    most_nodes: int = 20_000
    awaits_every_node: bool = True  # A Node whose pods nobody reports is unseen.
