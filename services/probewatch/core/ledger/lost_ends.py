"""Ends a probe's `failing`, `errored` or `stalled` when the report of its end has been lost.

An agent says when such a probe recovers, but that report can be lost, and so can the agent's memory of the problem.
Its counts restate the matter every few minutes, so they show what has ended meanwhile.
"""

from typing import Literal

from probewatch.contracts.batches import Batch, Count
from probewatch.contracts.times import HOUR
from probewatch.core.ledger import announcements
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.pods import ProbeState

# Without the counters no success is seen. A failure or an error is logged at each turn, so this much quiet will do.
QUIET_SECONDS = 600.0


def awaits_an_end(probe: ProbeState) -> bool:
    return probe.errored_at is not None or probe.stalled_at is not None or (probe.announced and not probe.from_events)


def end_if_counted(ledger: Ledger, batch: Batch) -> None:
    for count in batch.counts:
        pod = ledger.state.pods[count.pod_uid]
        probe = pod.probes.get(f"{count.container}/{count.probe}")
        if probe and pod.gone_at is None and awaits_an_end(probe) and count.state not in ("errored", "stalled"):
            _end_what_is_over(ledger, batch, count, probe)


def _end_what_is_over(ledger: Ledger, batch: Batch, count: Count, probe: ProbeState) -> None:
    counted_until = min(batch.watermark, count.hour + HOUR)
    counted_from = max(count.hour, counted_until - count.observed_seconds)
    has_results = count.successes + count.failures > 0
    is_quiet = count.observed_seconds >= QUIET_SECONDS
    # A startup probe that has passed is not called again, so it will never have a result to show.
    has_done_its_work = count.probe == "startup" and count.state == "passing"

    def is_all_since(time: float) -> bool:
        return time < counted_from <= batch.watermark and not count.errors

    if probe.announced and not probe.from_events and count.state == "passing" and probe.began_at < counted_until:
        if has_results or is_quiet or has_done_its_work:
            _announce_recovery(ledger, batch, count, "failing", probe.began_at, probe.episode_id)
            announcements.end_run(probe, batch.watermark)
    if probe.stalled_at is not None and is_all_since(probe.stalled_at) and (has_results or has_done_its_work):
        _announce_recovery(ledger, batch, count, "stalled", probe.stalled_at)
        probe.stalled_at = None
    if probe.errored_at is None:
        return
    has_no_event = probe.event_at < counted_from
    has_run_since = is_all_since(probe.errored_at) and (has_results or (is_quiet and count.exact and has_no_event))
    if has_run_since or (has_done_its_work and probe.errored_at < counted_until):
        _announce_recovery(ledger, batch, count, "errored", probe.errored_at)
        probe.errored_at = None
        probe.errors_ended_at = batch.watermark


def _announce_recovery(
    ledger: Ledger,
    batch: Batch,
    count: Count,
    cause: Literal["failing", "errored", "stalled"],
    since: float,
    episode_id: str | None = None,
) -> None:
    what = "passes" if cause == "failing" else "runs"
    ledger.announce(
        "recovered",
        batch.watermark,
        count.pod_uid,
        container=count.container,
        probe=count.probe,
        cause=cause,
        episode_id=episode_id,
        exact=False,
        evidence=(f"the probe's counts show that it {what} again; when it began to is not known",),
        time_error_seconds=round(batch.watermark - since, 3),
    )
