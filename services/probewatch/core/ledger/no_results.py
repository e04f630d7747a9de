"""Announces probes that give no result, `errored` and `stalled`, and sees to it that each of them is ended.

An agent says when such a probe recovers, but that report can be lost, and so can the agent's memory of the problem.
Its counts restate the matter every few minutes: a probe that has had results since is neither errored nor stalled.
"""

from typing import Literal

from probewatch.contracts.batches import Batch, Count, Transition
from probewatch.contracts.times import HOUR
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.pods import ProbeState

# Without the counters no success is seen. An erroring probe is logged at each turn, so this long without one will do.
QUIET_SECONDS = 600.0


def receive(ledger: Ledger, probe: ProbeState, transition: Transition) -> None:
    if transition.kind == "recovered":
        _receive_recovery(ledger, probe, transition)
    elif probe.errored_at is None:
        # The kubelet does not count a probe that ends in an error, so to the agent it can look stalled. Once the error
        # is known, neither is news.
        ledger.pass_on(transition)
        ledger.state.has_probes_without_results = True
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


def end_if_counted(ledger: Ledger, batch: Batch) -> None:
    for count in batch.counts:
        pod = ledger.state.pods[count.pod_uid]
        probe = pod.probes.get(f"{count.container}/{count.probe}")
        if probe is None or pod.gone_at is not None or count.state in ("errored", "stalled") or count.errors:
            continue
        counted_from = max(count.hour, min(batch.watermark, count.hour + HOUR) - count.observed_seconds)
        has_results = count.successes + count.failures > 0
        if probe.stalled_at is not None and probe.stalled_at < counted_from <= batch.watermark and has_results:
            _announce_recovery(ledger, batch, count, "stalled", probe.stalled_at)
            probe.stalled_at = None
        if probe.errored_at is not None and probe.errored_at < counted_from <= batch.watermark:
            has_no_event = probe.event_at < counted_from
            if has_results or (count.observed_seconds >= QUIET_SECONDS and count.exact and has_no_event):
                _announce_recovery(ledger, batch, count, "errored", probe.errored_at)
                probe.errored_at = None
                probe.errors_ended_at = batch.watermark


def _announce_recovery(
    ledger: Ledger, batch: Batch, count: Count, cause: Literal["errored", "stalled"], since: float
) -> None:
    ledger.announce(
        "recovered",
        batch.watermark,
        count.pod_uid,
        container=count.container,
        probe=count.probe,
        cause=cause,
        exact=False,
        evidence=("the probe's counts show that it runs again; when it began to is not known",),
        time_error_seconds=round(batch.watermark - since, 3),
    )
