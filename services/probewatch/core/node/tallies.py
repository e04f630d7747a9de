"""Each probe's totals by hour."""

from probewatch.contracts.batches import Count
from probewatch.contracts.times import HOUR, hour_of
from probewatch.core.node.context import Node, Subject
from probewatch.core.node.state import Probe, Tally

HOUR_KEPT_OPEN = 30.0  # for the scrape and the log lines that straddle its end
LONGEST_ACCRUAL = 24 * HOUR  # bounds the work after a jump of the clock


def tally(subject: Subject, at: float) -> Tally:
    probe = subject.probe
    hour = max(hour_of(at), hour_of(subject.node.state.counts_sent_at - HOUR_KEPT_OPEN))
    if hour not in probe.tallies:
        probe.tallies[hour] = Tally(exact=probe.covered_from <= hour)
    return probe.tallies[hour]


def trouble(subject: Subject, at: float) -> Tally:
    """The tally of that hour, marked to go out with the next report."""
    found = tally(subject, at)
    found.urgent = True
    return found


def spoil(subject: Subject, since: float) -> None:
    """Failures since then may have been missed."""
    probe = subject.probe
    probe.covered_from = max(probe.covered_from, subject.node.state.now)
    if probe.run:
        probe.run.exact = False
    for hour, found in probe.tallies.items():
        if found.exact and hour + HOUR > since:
            found.exact, found.urgent = False, True


def state_of(probe: Probe) -> str:
    if probe.stalled_at is not None:
        return "stalled"
    if probe.errored_at is not None:
        return "errored"
    if probe.kind == "readiness" and probe.passing is False:
        return "unready"
    if probe.run:
        return "failing"
    if probe.kind == "startup" and probe.passing is False:
        return "starting"
    return "passing" if probe.passing or probe.counter.succeeded_at else "unknown"


def accrue(subject: Subject, until: float) -> None:
    """Books the time since the last call under the present state. Call it before the state changes."""
    node, pod, _, probe = subject
    start, probe.accrued_to = max(probe.accrued_to, until - LONGEST_ACCRUAL), max(probe.accrued_to, until)
    if pod.gone_at is not None or (pod.view and pod.view.finished):
        return
    state = state_of(probe)
    while start < until:
        end = min(until, hour_of(start) + HOUR)
        found = tally(subject, start)
        found.urgent |= found.state != state or state == "unready"
        found.state = state
        if node.sources.blind_since is None:
            found.observed_seconds += end - start
            found.unready_seconds += (end - start) * (probe.kind == "readiness" and probe.passing is False)
        start = end


def report(subject: Subject, *, everything: bool, ended: bool = False) -> None:
    """Queues the tallies that are due, and forgets those that are complete."""
    node, pod, container, probe = subject
    now, uncounted_since = node.state.now, node.sources.uncounted_since
    accrue(subject, now)
    for hour, found in list(probe.tallies.items()):
        complete = ended or hour + HOUR + HOUR_KEPT_OPEN <= now
        if not (complete or everything or found.urgent):
            continue
        found.urgent = False
        # The counters are always a scrape behind, so they vouch only for an hour that is over.
        counted_to_the_end = node.sources.log_level > 0 or (complete and (uncounted_since or now) >= hour + HOUR)
        node.mention(pod)
        node.counts.append(
            Count(
                pod_uid=pod.uid,
                container=container.name,
                probe=probe.kind,
                hour=hour,
                failures=found.failures,
                successes=found.successes,
                errors=found.errors,
                flakes=found.flakes,
                exact=found.exact and counted_to_the_end,
                complete=complete,
                unready_seconds=round(found.unready_seconds, 3),
                observed_seconds=round(found.observed_seconds, 3),
                state="gone" if pod.gone_at is not None and hour + HOUR > pod.gone_at else found.state,
                classes=found.classes or None,
                counted_since=found.counted_since,
            )
        )
        if complete:
            del probe.tallies[hour]


def spoil_all(node: Node, since: float) -> None:
    for subject in node.subjects():
        spoil(subject, since)
