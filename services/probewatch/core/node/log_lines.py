"""Takes each line of the kubelet's log to the pieces that it concerns."""

from probewatch.contracts.times import hour_of
from probewatch.core import observations as seen
from probewatch.core.failure_classes import classify, count_class
from probewatch.core.node import (
    container_changes,
    kubelet_restarts,
    no_results,
    pod_updates,
    runs,
    source_health,
)
from probewatch.core.node.context import Node, ProbeRef, remember
from probewatch.core.node.evidence import log as evidence
from probewatch.core.node.evidence.log import LoggedFailure
from probewatch.core.node.moments import Moment
from probewatch.core.node.reconcile import log as reconcile_log
from probewatch.core.node.state import Kill, Pod
from probewatch.core.node.tallies import mark_inexact, tally_at, urgent_tally_at


def receive(node: Node, line: seen.LogLine) -> None:
    source_health.log_line_arrived(node, line)
    if isinstance(line, seen.KubeletStarted):
        kubelet_restarts.logged(node, line.at)
    elif isinstance(line, seen.PodsAdded):
        for added in filter(None, map(node.pod_named, line.names)):
            added.known_to_kubelet = True
    elif isinstance(line, seen.PodLine) and (pod := evidence.pod_of(node, line)):
        pod.mentioned_at = max(pod.mentioned_at, line.at)
        if line.at >= node.sources.kubelet.restarted_at:
            pod.known_to_kubelet = True
        if isinstance(line, seen.ProbeLine):
            _about_probe(node.probe(pod, line.container, line.probe), line)
        elif pod.gone_at is None:
            _about_pod(node, pod, line)


def _about_probe(ref: ProbeRef, line: seen.ProbeLine) -> None:
    match line:
        case seen.ProbeFailed():
            _failure(ref, line.at, line.message)
        case seen.ProbeSucceeded():
            _success(ref, line.at)
        case seen.ProbeErrored():
            no_results.errored(ref, line.at, line.message)


def _failure(ref: ProbeRef, at: float, message: str) -> None:
    probe = ref.probe
    counted_until = probe.logged.counted_until
    found = evidence.match_failure(ref, at)
    if found is LoggedFailure.MAYBE_COUNTED:
        mark_inexact(ref, at)
        return
    tally = urgent_tally_at(ref, at)
    count_class(tally.classes, classify(message, probe.spec.is_exec if probe.spec else None), 1)
    if found is LoggedFailure.NEW:
        tally.failures += 1
    elif hour_of(at) != hour_of(counted_until):  # The counters may have put it into the next hour.
        mark_inexact(ref, at)
    if at > counted_until and _is_news(ref, at):
        reconcile_log.logged_result(ref, at)
        no_results.saw_result(ref, at, at)
        runs.add_logged_failure(ref, at, message)
        reconcile_log.logged_failure(ref)


def _success(ref: ProbeRef, at: float) -> None:
    if evidence.match_success(ref, at):
        tally_at(ref, at).successes += 1
    if _is_news(ref, at):
        reconcile_log.logged_result(ref, at)
        no_results.saw_result(ref, at, at)
        reconcile_log.logged_success(ref, at)
        runs.add_success(ref, Moment.exactly(at))


def _is_news(ref: ProbeRef, at: float) -> bool:
    """In a late log, a result can be older than what other sources have shown since."""
    is_overtaken = at <= ref.pod.log_overtaken_at and at < ref.probe.verdict.changed.latest
    return not is_overtaken and at >= ref.node.sources.kubelet.restarted_at


def _about_pod(node: Node, pod: Pod, line: seen.PodLine) -> None:
    when = Moment.exactly(line.at)
    match line:
        case seen.Verdict():
            _verdict(node, pod, line)
        case seen.ContainerChanged(running=True):
            container_changes.start_logged(node, pod, line.container_id, line.at)
        case seen.ContainerChanged():
            container_changes.death_logged(node, pod, line.container_id, line.at)
        case seen.ContainerKilled() if line.container in pod.containers:
            remember(pod.containers[line.container].kills, Kill(when, line.cause, line.message))
        case seen.SandboxLost() if not pod.sandbox_lost:
            pod.sandbox_lost = True
            for container in pod.containers.values():
                remember(container.kills, Kill(when, "sandbox_changed", "the pod's sandbox was no longer ready"))
        case seen.SetupFailed():
            pod.setup_failure = line
        case seen.PodRemoved() if pod.view is None:
            pod_updates.leave(node, pod, when)
        case seen.PodRemoved(static=True) if not pod.terminating:
            pod.terminating = True
            node.emit("terminating", line.at, pod)


def _verdict(node: Node, pod: Pod, line: seen.Verdict) -> None:
    if line.at <= pod.log_overtaken_at:
        source_health.doubt_log_about(node, pod)
    elif not line.passing:
        reconcile_log.logged_failure_verdict(node, pod, line.probe, line.at)
    elif line.probe == "readiness" or not pod.terminating:  # Deletion makes a startup probe "pass", to end it quietly.
        reconcile_log.logged_pass(node, pod, line.probe, line.at)
