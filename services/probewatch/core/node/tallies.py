"""Each probe's totals by hour. A total is exact only if no failure of its hour can have been missed."""

import zlib

from probewatch.contracts.batches import Count, Timing
from probewatch.contracts.records import Latency
from probewatch.contracts.times import HOUR, hour_of
from probewatch.contracts.vocabulary import SummaryState
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.state import Probe, ProbeState, Tally
from probewatch.core.observations import LATENCY_BOUNDS
from probewatch.core.slowness import SLOW_SHARE

HOUR_KEPT_OPEN = 45.0  # A scrape or a late log can still bring results of the hour.
LONGEST_ACCRUAL = 24 * HOUR  # This bounds the work after a jump of the clock.


def tally_at(ref: ProbeRef, at: float) -> Tally:
    """A result of an hour that is already closed goes into the earliest open one."""
    probe = ref.probe
    hour = max(hour_of(at), hour_of(ref.node.state.counts_sent_at - HOUR_KEPT_OPEN))
    if hour not in probe.tallies:
        probe.tallies[hour] = Tally(exact=probe.covered_from <= hour)
    return probe.tallies[hour]


def urgent_tally_at(ref: ProbeRef, at: float) -> Tally:
    """The same, marked to go out with the next report. A healthy probe's tally goes out less often."""
    tally = tally_at(ref, at)
    tally.urgent = True
    return tally


def mark_inexact(ref: ProbeRef, since: float) -> None:
    """Failures since then may have been missed."""
    probe = ref.probe
    probe.covered_from = max(probe.covered_from, ref.node.state.now)
    if probe.run:
        probe.run.exact = False
    for hour, tally in probe.tallies.items():
        if tally.exact and hour + HOUR > since:
            tally.exact = False
            tally.urgent = True


def mark_all_inexact(node: Node, since: float) -> None:
    for ref in node.all_probes():
        mark_inexact(ref, since)


def accrue(ref: ProbeRef, until: float) -> None:
    """Adds the time since the last call to the present state. Call it before that state changes."""
    node, pod, _, probe = ref
    start = max(probe.accrued_to, until - LONGEST_ACCRUAL)
    probe.accrued_to = max(probe.accrued_to, until)
    if pod.gone_at is not None or (pod.view and pod.view.finished):
        return
    state = _summary_state(probe)
    while start < until:
        end = min(until, hour_of(start) + HOUR)
        tally = tally_at(ref, start)
        if tally.state != state or state == "unready":
            tally.urgent = True
        tally.state = state
        if node.sources.blind_since is None:
            tally.observed_seconds += end - start
            if probe.kind == "readiness" and _is_not_passing(probe):
                tally.unready_seconds += end - start
        start = end


def _is_not_passing(probe: Probe) -> bool:
    return not probe.verdict.passes and probe.verdict.state is not ProbeState.UNKNOWN


def _summary_state(probe: Probe) -> SummaryState:
    if probe.stalled_at is not None:
        return "stalled"
    if probe.errored_at is not None:
        return "errored"
    if probe.kind == "readiness" and _is_not_passing(probe):
        return "unready"
    if probe.run or probe.verdict.state is ProbeState.CONDEMNED:
        return "failing"
    if _is_not_passing(probe):
        return "starting"
    if probe.verdict.passes or probe.counted.success_at:
        return "passing"
    return "unknown"


def report(ref: ProbeRef, *, everything: bool, pod_has_ended: bool = False) -> None:
    """Queues the tallies that are due, and forgets those that are complete."""
    node, pod, container, probe = ref
    now = node.state.now
    accrue(ref, now)
    for hour, tally in list(probe.tallies.items()):
        complete = pod_has_ended or hour + HOUR + HOUR_KEPT_OPEN <= now
        if not (complete or everything or tally.urgent):
            continue
        tally.urgent = False
        # The counters are always a scrape behind, so they vouch only for an hour that is over.
        counters_saw_the_end = complete and (node.sources.uncounted_since or now) >= hour + HOUR
        node.mention(pod)
        node.counts.append(
            Count(
                pod_uid=pod.uid,
                container=container.name,
                probe=probe.kind,
                hour=hour,
                failures=tally.failures,
                successes=tally.successes,
                errors=tally.errors,
                flakes=tally.flakes,
                exact=tally.exact and (node.log_is_live or counters_saw_the_end),
                complete=complete,
                unready_seconds=round(tally.unready_seconds, 3),
                observed_seconds=round(tally.observed_seconds, 3),
                state="gone" if pod.gone_at is not None and hour + HOUR > pod.gone_at else tally.state,
                classes=dict(tally.classes) or None,
                counted_since=tally.counted_since,
                timing=_timing_if_due(ref, tally, even_unchanged=complete or everything),
            )
        )
        if complete:
            del probe.tallies[hour]


def _timing_if_due(ref: ProbeRef, tally: Tally, *, even_unchanged: bool) -> Timing | None:
    """It is most of a count's size, so that of a probe with failures is left out until it changes."""
    timing = _timing(ref, tally)
    reported_before = tally.reported_timing
    tally.reported_timing = zlib.crc32(timing.encode()) if timing else 0
    is_known = tally.failures > 0 and tally.reported_timing == reported_before
    return None if is_known and not even_unchanged else timing


def _timing(ref: ProbeRef, tally: Tally) -> Timing | None:
    """A probe that neither fails nor is slow gets no summary of its own, so nothing would carry this."""
    histogram = tally.latency
    spec = ref.probe.spec
    is_slow = bool(histogram and spec and histogram.seconds / histogram.calls > SLOW_SHARE * spec.timeout)
    if not (tally.failures or is_slow):
        return None
    timing = Timing(is_slow=is_slow, **ref.settings())
    if histogram:
        at_most = dict(zip(LATENCY_BOUNDS, histogram.at_most, strict=True))
        timing.latency = Latency(calls=histogram.calls, seconds=round(histogram.seconds, 3), at_most=at_most)
    if tally.cpu_periods:
        timing.throttled_share = round(tally.throttled_periods / tally.cpu_periods, 3)
    return timing
