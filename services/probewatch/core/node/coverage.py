"""Which sources can see, and what follows when none can or the kubelet restarts."""

from probewatch.core.node.context import Node
from probewatch.core.node.state import SILENT, Container
from probewatch.core.node.tallies import accrue, spoil_all
from probewatch.core.pods import PodView

FLICKER_SECONDS = 15.0
LONGEST_UNREPORTED_GAP = 600.0
SHORTEST_GAP = 1.0
REDATED_PODS = 3


def review(node: Node, lost_at: float | None = None) -> None:
    """Call after a source came or went. `lost_at` is when the one that went last worked."""
    sources, now = node.sources, node.state.now
    since = now if lost_at is None else lost_at
    counting = bool(sources.log_level) or sources.counters_live
    sources.counts_failures |= counting
    if counting:
        sources.uncounted_since = None
    elif sources.uncounted_since is None:
        sources.uncounted_since = since
    seeing = counting or sources.pods_live
    if seeing == (sources.blind_since is None):
        return
    for subject in node.subjects():
        accrue(subject, now if seeing else since)
    report_gap(node)
    sources.blind_since = None if seeing else max(since, sources.pods_seen_at)


def report_gap(node: Node) -> None:
    since, now = node.sources.blind_since, node.state.now
    if since is not None and now - since >= SHORTEST_GAP:
        node.emit("gap", since, duration_seconds=now - since, cause="no_source", message="no source could see changes")
        node.sources.blind_since = now


def trust_log(node: Node, level: int) -> None:
    sources = node.sources
    if level <= sources.log_level:
        return
    if sources.uncounted_since is not None:
        spoil_all(node, sources.uncounted_since)
    sources.log_level, sources.log_level_since = level, node.state.now
    review(node)


def distrust_log(node: Node, since: float) -> None:
    """The log left something out. Its next line about a probe restores the trust."""
    if node.sources.log_level:
        node.sources.log_level = SILENT
        spoil_all(node, since)
        for pod in node.state.pods.values():
            pod.log_is_unclear = pod.has_guessed_pass = True
        for subject in node.subjects():
            subject.probe.counter.unordered_span = node.state.now - since
        review(node, since)


def shake(container: Container, since: float, now: float) -> None:
    """A restarted kubelet probes everything anew, and status is wrong until each probe has had its turn."""
    turns = (probe.spec.period * probe.spec.success_threshold for probe in container.probes.values() if probe.spec)
    container.shaky_from = container.shaky_from if since < container.shaky_until else since
    container.shaky_until = now + FLICKER_SECONDS + sum(turns)


def kubelet_restarted(node: Node, at: float, evidence: str) -> None:
    sources = node.sources
    sources.restart_noted_at = node.state.now
    node.emit("kubelet_restarted", at, evidence=(evidence,))
    if not sources.log_level:  # the old kubelet's last counts died with it
        spoil_all(node, sources.scraped_at or at)
    if not sources.counts_failures:
        message = "pod status is unreliable after a kubelet restart, and no other source was available"
        node.emit("gap", at, duration_seconds=FLICKER_SECONDS, cause="kubelet_restart", message=message)
    for pod in node.state.pods.values():
        pod.adopted, pod.loose_passes = False, []
        for container in pod.containers.values():
            shake(container, at - 1, node.state.now)
    for _, _, container, probe in node.subjects():
        probe.resumed = bool(container.running)
        probe.counter.log_lead, probe.counter.behind_since, probe.counter.success_streak = 0, None, 0
        if probe.run:
            probe.run.streak, probe.run.before_restart = 0, probe.run.failures


def look_for_restart(node: Node) -> None:
    """Status alone can betray a restart: a container stops being started, or many pods turn ready that were ready."""
    held, sources = node.state.held, node.sources
    if sources.log_level or held[0][0] < max(
        sources.restart_noted_at + 2 * FLICKER_SECONDS, sources.pods_settle_at + 1
    ):
        return
    unstarted, redated, latest = False, set[str](), dict[str, PodView]()
    for _, view, _ in held:
        pod = node.state.pods.get(view.uid)
        before = latest.get(view.uid) or (pod.view if pod else None)
        latest[view.uid] = view
        if before is None or view.deleted_at is not None:
            continue
        was_started = {status.id for status in before.containers if status.started}
        unstarted |= any(
            status.running and not status.started and status.id in was_started for status in view.containers
        )
        if view.holds("Ready") and before.holds("Ready") and view.since("Ready") != before.since("Ready"):
            redated.add(view.uid)
    if unstarted or len(redated) >= REDATED_PODS:
        kubelet_restarted(node, held[0][0], "pod status changed as it does only after a restart")
        sources.restart_logged = False
