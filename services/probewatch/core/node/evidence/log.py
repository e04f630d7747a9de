"""Sets the results in the kubelet's log against those in its counters, so that each is counted once.

The kubelet logs a result just before it counts it. So the log may be ahead of a scrape, and where it is behind, it is
late or has lost lines.
"""

from enum import Enum, auto
from typing import NamedTuple

from probewatch.core import observations as seen
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Pod
from probewatch.core.node.timing import LOG_DELAY, USUAL_VERDICT_DELAY


class LoggedFailure(Enum):
    NEW = auto()
    ALREADY_COUNTED = auto()  # The counters gave it while the log was late.
    MAYBE_COUNTED = auto()  # The counters gave the failures of its time after the log was given up.


class Unlogged(NamedTuple):
    """Failures that the counters show and the log does not."""

    failures: int
    when: Moment
    counted_at: float  # The first of them had been counted by then.


def pod_of(node: Node, line: seen.PodLine) -> Pod | None:
    if line.uid is None:
        return node.pod_named(f"{line.namespace}/{line.pod}")
    if not isinstance(line, seen.ProbeLine):
        return node.state.pods.get(line.uid)
    # A pod that was not in the list is new, so all of its results are seen.
    covered_from = node.state.began_at if node.sources.status.listed_at is None else 0
    return node.pod(line.uid, line.namespace, line.pod, covered_from)


def match_failure(ref: ProbeRef, at: float) -> LoggedFailure:
    logged = ref.probe.logged
    logged.result_at = at
    logged.success_streak = 0
    if at <= logged.counted_until:
        if logged.failures_owed:
            logged.failures_owed -= 1
            return LoggedFailure.ALREADY_COUNTED
        if at <= ref.node.sources.log.complete_since:
            return LoggedFailure.MAYBE_COUNTED
    logged.failures_ahead += 1
    # A line from after a scrape cannot be one that this scrape counted, so the log is still behind by as much.
    if logged.behind and at <= logged.behind.latest and logged.failures_ahead >= 0:
        logged.behind = None
    return LoggedFailure.NEW


def match_success(ref: ProbeRef, at: float) -> bool:
    """Returns whether it is new, and not one that a scrape has already counted."""
    logged = ref.probe.logged
    logged.result_at = at
    logged.success_streak += 1
    if at <= (ref.node.sources.counters.scraped_at or 0):
        return False
    logged.successes_ahead += 1
    return True


def unlogged_successes(ref: ProbeRef, counted: int) -> int:
    logged = ref.probe.logged
    matched = min(counted, logged.successes_ahead)
    logged.successes_ahead -= matched
    return counted - matched


def unlogged_failures(ref: ProbeRef, counted: int, since: float, until: float) -> Unlogged | None:
    """A live log is given a moment to catch up. After that the failures are returned, once."""
    node = ref.node
    logged = ref.probe.logged
    logged.failures_ahead -= counted
    if logged.failures_ahead >= 0:
        logged.behind = None
        if logged.result_at < since - LOG_DELAY:
            logged.failures_ahead = 0  # These were logged before the first scrape, or under another kubelet.
        return None
    if logged.behind is None:
        logged.behind = Moment.between(since, until)
    has_gone_on_without_them = node.sources.log.line_at > logged.behind.latest + USUAL_VERDICT_DELAY
    if node.log_is_live and until - logged.behind.latest < LOG_DELAY and not has_gone_on_without_them:
        return None
    return take_unlogged(ref, until)


def take_unlogged(ref: ProbeRef, until: float) -> Unlogged | None:
    logged = ref.probe.logged
    if logged.failures_ahead >= 0 or logged.behind is None:
        return None
    when = Moment.between(logged.behind.earliest, until)
    unlogged = Unlogged(-logged.failures_ahead, when, logged.behind.latest)
    logged.failures_ahead = 0
    logged.behind = None
    logged.counted_until = until
    return unlogged


def begin_anew(ref: ProbeRef) -> None:
    """The counters begin anew, so they will never show what the log is ahead by."""
    logged = ref.probe.logged
    logged.failures_ahead = min(0, logged.failures_ahead)
    logged.successes_ahead = logged.success_streak = 0
