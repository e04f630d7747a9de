"""Announces probes that give no result, `errored` and `stalled`, and their recovery."""

from probewatch.contracts.batches import Transition
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.pods import ProbeState


def receive(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    if transition.kind == "recovered":
        _receive_recovery(ledger, probe, transition)
    elif probe.errored_at is None:
        # The kubelet does not count a probe that ends in an error, so to the agent it can look stalled. Once the error
        # is known, neither is news.
        ledger.pass_on(transition)
        ledger.state.awaits_ends = True
        if transition.kind == "errored":
            probe.errored_at = transition.time
        else:
            probe.stalled_at = transition.time


def _receive_recovery(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    """A result ends both problems, whichever of them the agent knew of."""
    if probe.errored_at is not None:
        ledger.pass_on(transition, cause="errored")
    # 0.1.0 did not note a stall, so a recovery from one is passed on unless an error stood in for it.
    if probe.stalled_at is not None or (transition.cause == "stalled" and probe.errored_at is None):
        ledger.pass_on(transition, cause="stalled")
    probe.errored_at = None
    probe.stalled_at = None
    probe.errors_ended_at = transition.time
