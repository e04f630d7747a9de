"""What each source can see just now, and what follows when that changes.

Every doubt here has a condition that ends it. A late log is live again when its backlog arrives, a lossy one with its
next line about a probe, and the doubt about a pod that either leaves behind when pod status confirms that pod.
"""

from probewatch.core import observations as seen
from probewatch.core.node.context import Node
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import LogState, Pod
from probewatch.core.node.tallies import accrue, mark_all_inexact
from probewatch.core.node.timing import FLICKER, STATUS_LAG
from probewatch.core.observations import LogLevel

LONGEST_LATENESS = 30.0  # A log that owes lines and is silent for longer is taken to have lost them.
COUNTERS_OVERDUE = 30.0
LONGEST_UNREPORTED_GAP = 600.0
SHORTEST_GAP = 1.0
MOST_MISSED_CONTAINERS = 3


def log_line_arrived(node: Node, line: seen.LogLine) -> None:
    log = node.sources.log
    kubelet = node.sources.kubelet
    level = seen.verbosity_of(line)
    if log.state is LogState.LATE:
        if line.at <= log.state_since:
            _set_log_state(node, LogState.LIVE)  # This is its backlog, so it has lost nothing.
        else:
            log_left_out_lines(node, log.overdue_since)
    log.line_at = max(log.line_at, line.at)
    kubelet.seen_at = max(kubelet.seen_at, line.at)
    if isinstance(line, seen.ProbeSucceeded):
        log.success_line_at = line.at
        log.successes_since = log.successes_since or line.at
    if level is not LogLevel.QUIET:
        log.probe_line_at = line.at
    if level is LogLevel.CONTAINERS:
        log.missed_containers = 0
    if level > log.level:
        _raise_log_level(node, level)
    if log.state is LogState.INTERRUPTED or (log.state is LogState.LOSSY and level is not LogLevel.QUIET):
        _resume_log(node)


def log_read_to_its_end(node: Node, at: float) -> None:
    node.sources.log.read_at = at
    if node.sources.log.state is LogState.INTERRUPTED:
        _resume_log(node)


def log_reader_lost_lines(node: Node) -> None:
    log = node.sources.log
    if log.state is LogState.LATE:
        _lose_log(node, LogState.INTERRUPTED, log.overdue_since)
    elif log.state is LogState.LIVE:
        _lose_log(node, LogState.INTERRUPTED, log.line_at)


def kubelet_logged_its_start(node: Node, at: float) -> None:
    """Its verbosity may have changed. Its first lines show the new one, or the counters that it has none."""
    log = node.sources.log
    log.level = min(log.level, LogLevel.PROBES)
    log.successes_since = 0
    node.sources.kubelet.restarted_at = min(at, node.sources.kubelet.restarted_at)


def log_lacks_successes(node: Node, since: float) -> None:
    """Exact mode has ended if the log has gone on with none of the successes that the counters show."""
    log = node.sources.log
    if log.success_line_at < since < log.line_at:
        log.successes_since = 0


def log_lacks(node: Node, when: Moment) -> None:
    """Another source shows something that the log should have shown by now."""
    log = node.sources.log
    if log.line_at > when.latest:
        log_left_out_lines(node, when.earliest)
    elif log.state is LogState.LIVE:
        log.overdue_since = min(when.earliest, log.line_at)
        _set_log_state(node, LogState.LATE)


def log_left_out_lines(node: Node, since: float) -> None:
    log = node.sources.log
    if not node.log_counts_failures:
        return
    if log.probe_line_at < node.sources.kubelet.restarted_at:  # The new kubelet has a lower verbosity.
        log.level = LogLevel.QUIET
        _lose_log(node, LogState.ABSENT, since)
    else:
        _lose_log(node, LogState.LOSSY, since)


def log_lacks_container_line(node: Node) -> None:
    """One such line may be lost. When several in a row are, the kubelet's verbosity has been lowered."""
    log = node.sources.log
    log.missed_containers += 1
    if log.missed_containers >= MOST_MISSED_CONTAINERS:
        log.level = min(log.level, LogLevel.PROBES)


def doubt_log_about(node: Node, pod: Pod) -> None:
    pod.log_unclear_at = node.state.now
    node.touched.add(pod.uid)


def _raise_log_level(node: Node, level: LogLevel) -> None:
    log = node.sources.log
    log.level = level
    log.complete_since = node.state.now
    if log.state is LogState.ABSENT:
        if node.sources.uncounted_since is not None:
            mark_all_inexact(node, node.sources.uncounted_since)
        _set_log_state(node, LogState.LIVE)
    # A restarted kubelet has had this level since its start. Any other log may not have, and status did not see either.
    if not node.status_is_current and node.state.now - node.sources.kubelet.restart_noted_at > FLICKER:
        for pod in node.state.pods.values():
            doubt_log_about(node, pod)


def _lose_log(node: Node, state: LogState, since: float) -> None:
    mark_all_inexact(node, since)
    for ref in node.all_probes():
        ref.probe.logged.failures_owed = 0
    node.sources.log.complete_since = node.state.now
    _set_log_state(node, state, since)


def _resume_log(node: Node) -> None:
    log = node.sources.log
    mark_all_inexact(node, log.state_since)
    log.complete_since = node.state.now
    for pod in node.state.pods.values():
        doubt_log_about(node, pod)
    _set_log_state(node, LogState.LIVE)


def _set_log_state(node: Node, state: LogState, lost_at: float | None = None) -> None:
    node.sources.log.state = state
    node.sources.log.state_since = node.state.now
    _review_coverage(node, lost_at)


def scrape_arrived(node: Node, scrape: seen.Scrape) -> None:
    counters = node.sources.counters
    if not counters.live:
        counters.live = True
        counters.live_since = scrape.at
    counters.asked_at = scrape.asked_at
    counters.scraped_at = scrape.at
    counters.refused_since = None
    node.sources.kubelet.seen_at = scrape.at
    _review_coverage(node)


def scrape_failed(node: Node, failure: seen.ScrapeFailed) -> None:
    counters = node.sources.counters
    if failure.answered:
        node.sources.kubelet.seen_at = failure.at
    elif counters.scraped_at is not None and counters.refused_since is None:
        counters.refused_since = failure.at
    _lose_counters(node)


def _lose_counters(node: Node) -> None:
    node.sources.counters.live = False
    _review_coverage(node, node.sources.counters.scraped_at)


def pods_listed(node: Node, listing: seen.PodsListed) -> None:
    status = node.sources.status
    status.settles_at = listing.at
    status.seen_before_list_at = status.seen_at
    if status.interrupted and not listing.local:
        status.settles_at += STATUS_LAG
    status.live = True
    status.local = listing.local
    status.interrupted = False
    status.was_local |= listing.local
    _review_coverage(node)
    status_arrived(node, listing.at)


def status_arrived(node: Node, at: float) -> None:
    node.sources.status.seen_at = at
    if node.sources.status.local:
        node.sources.kubelet.seen_at = at


def status_lost(node: Node, last_proof_at: float | None) -> None:
    node.sources.status.live = False
    node.sources.status.interrupted = True
    _review_coverage(node, last_proof_at)


def agent_resumed(node: Node, *, log_continues: bool) -> None:
    sources = node.sources
    sources.status.live = sources.counters.live = False
    if not log_continues and sources.log.state is not LogState.ABSENT:  # The agent now reads another log, or none.
        sources.log.level = LogLevel.QUIET
        sources.log.successes_since = 0
        _lose_log(node, LogState.ABSENT, node.state.now)
    _review_coverage(node)


def ignore_status_after_restart(node: Node, restarted_at: float) -> None:
    status = node.sources.status
    if status.flicker.latest >= restarted_at:
        restarted_at = min(restarted_at, status.flicker.earliest)
    status.flicker = Moment.between(restarted_at - 1, node.state.now + FLICKER)


def review(node: Node) -> None:
    """Does what follows from time passing."""
    sources = node.sources
    now = node.state.now
    if sources.counters.live and now - (sources.counters.scraped_at or 0) > COUNTERS_OVERDUE:
        _lose_counters(node)
    if sources.log.state is LogState.LATE and now - sources.log.state_since > LONGEST_LATENESS:
        log_left_out_lines(node, sources.log.overdue_since)
    if sources.blind_since is not None and now - sources.blind_since >= LONGEST_UNREPORTED_GAP:
        report_gap(node)


def report_gap(node: Node) -> None:
    since = node.sources.blind_since
    now = node.state.now
    if since is not None and now - since >= SHORTEST_GAP:
        node.emit("gap", since, duration_seconds=now - since, cause="no_source", message="no source could see changes")
        node.sources.blind_since = now


def unseen_since(node: Node) -> float | None:
    """Since when changes may have been missed, or None while some source would show them."""
    sources = node.sources
    if sources.blind_since is not None:
        return sources.blind_since
    has_only_status = sources.uncounted_since is not None
    if has_only_status and node.state.now < sources.status.settles_at:
        return sources.status.seen_before_list_at
    return None


def _review_coverage(node: Node, lost_at: float | None = None) -> None:
    """A source has come or gone. `lost_at` is when the one that went last worked."""
    sources = node.sources
    now = node.state.now
    since = now if lost_at is None else lost_at
    is_counting = node.log_counts_failures or sources.counters.live
    if is_counting:
        sources.has_counted = True
        sources.uncounted_since = None
    elif sources.uncounted_since is None:
        sources.uncounted_since = since
    is_seeing = is_counting or sources.status.live
    was_seeing = sources.blind_since is None
    if is_seeing == was_seeing:
        return
    for ref in node.all_probes():
        accrue(ref, now if is_seeing else since)
    report_gap(node)
    sources.blind_since = None if is_seeing else max(since, sources.status.seen_at)
