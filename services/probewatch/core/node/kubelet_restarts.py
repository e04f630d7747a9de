"""A kubelet restart is announced once, whichever source shows it first, and changes no verdict by itself."""

from probewatch.core.node import attribution, source_health
from probewatch.core.node.context import Node
from probewatch.core.node.evidence import log as log_evidence
from probewatch.core.node.reconcile import waiting as reconcile_waiting
from probewatch.core.node.tallies import mark_all_inexact
from probewatch.core.node.timing import FLICKER


def logged(node: Node, at: float) -> None:
    kubelet = node.sources.kubelet
    is_already_noted = not kubelet.restart_is_logged and at <= kubelet.restart_noted_at + FLICKER
    if not is_already_noted:
        note(node, at, "the kubelet logged its start")
    kubelet.restart_is_logged = True
    source_health.kubelet_logged_its_start(node, at)


def announced_by_event(node: Node, started_at: float) -> None:
    """The Event is the slowest sign, so it counts only where there is no other."""
    has_better_source = node.sources.counters.live or node.log_is_live
    if not has_better_source and started_at > max(node.state.began_at, node.sources.kubelet.restart_noted_at + 1):
        note(node, started_at, "the kubelet's Starting Event")


def note(node: Node, at: float, evidence: str) -> None:
    sources = node.sources
    for ref in node.all_probes():
        reconcile_waiting.believe_the_last_kubelet(ref, at)
    sources.kubelet.restarted_at = at
    sources.kubelet.restart_noted_at = node.state.now
    sources.kubelet.restart_is_logged = False
    node.emit("kubelet_restarted", at, evidence=(evidence,))
    if not node.log_counts_failures:  # The old kubelet's last counts have died with it.
        mark_all_inexact(node, sources.counters.scraped_at or at)
    if not sources.has_counted:
        message = "pod status is unreliable after a kubelet restart, and no other source was available"
        node.emit("gap", at, duration_seconds=FLICKER, cause="kubelet_restart", message=message)
    for pod in node.state.pods.values():
        pod.known_to_kubelet = False
        pod.log_overtaken_at = max(pod.log_overtaken_at, at)
    suspect(node, at)
    for ref in node.all_probes():
        log_evidence.begin_anew(ref)
        attribution.add_past_candidate(ref)  # The new kubelet logs each container's pass again.
        if run := ref.probe.run:
            run.streak = 0
            run.before_restart = run.failures
            run.last_before_restart = run.last_failure.at


def suspect(node: Node, at: float) -> None:
    """Status can flicker before anything proves the restart."""
    source_health.ignore_status_after_restart(node, at)
    for ref in node.all_probes():
        reconcile_waiting.kubelet_forgot_verdicts(ref)
