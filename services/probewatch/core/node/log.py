"""Routes the kubelet's log lines, and learns from them how verbose it is."""

from probewatch.core import observations as seen
from probewatch.core.node import coverage, health, log_containers, log_probes, passes, status
from probewatch.core.node.context import Node, remember
from probewatch.core.node.state import PROBES, Kill, Pod


def receive(node: Node, line: seen.LogLine) -> None:
    sources = node.sources
    sources.log_line_at = max(sources.log_line_at, line.at)
    sources.kubelet_seen_at = max(sources.kubelet_seen_at, line.at)
    coverage.trust_log(node, seen.verbosity_of(line))
    if isinstance(line, seen.KubeletStarted):
        _kubelet_started(node, line.at)
    elif isinstance(line, seen.PodsAdded):
        for added in filter(None, map(node.pod_named, line.names)):
            added.adopted = True
    elif isinstance(line, seen.PodLine) and (pod := _pod_of(node, line)):
        pod.mentioned_at, pod.adopted = line.at, True
        _about_pod(node, pod, line)


def _kubelet_started(node: Node, at: float) -> None:
    sources = node.sources
    already_noted = not sources.restart_logged and at <= sources.restart_noted_at + coverage.FLICKER_SECONDS
    sources.restart_logged = True
    if not already_noted:
        coverage.kubelet_restarted(node, at, "the kubelet logged its start")
    sources.log_level = min(sources.log_level, PROBES)  # its verbosity may have changed


def _pod_of(node: Node, line: seen.PodLine) -> Pod | None:
    if line.uid is None:
        return node.pod_named(f"{line.namespace}/{line.pod}")
    if not isinstance(line, seen.ProbeFailed | seen.ProbeErrored):
        return node.state.pods.get(line.uid)
    return node.pod(line.uid, line.namespace, line.pod, 0 if node.sources.pods_listed_at else node.state.began_at)


def _about_pod(node: Node, pod: Pod, line: seen.PodLine) -> None:
    match line:
        case seen.ProbeFailed():
            log_probes.failed(node.subject(pod, line.container, line.probe), line.at, line.message)
        case seen.ProbeErrored():
            health.errored(node.subject(pod, line.container, line.probe), line.at, line.message)
        case _ if pod.gone_at is not None:
            pass
        case seen.Verdict(passing=False):
            log_probes.negative_verdict(node, pod, line.probe, line.at)
        case seen.Verdict() if line.probe == "readiness" or (line.probe == "startup" and not pod.terminating):
            passes.add(node, pod, line.probe, line.at)  # deletion makes startup "pass" so that it stops quietly
        case seen.ContainerChanged():
            (log_containers.started if line.running else log_containers.died)(node, pod, line.container_id, line.at)
        case seen.ContainerKilled() if line.container in pod.containers:
            remember(pod.containers[line.container].kills, Kill(line.at, line.cause, line.message))
        case seen.SandboxLost() if pod.sandbox_lost_at is None:
            pod.sandbox_lost_at = line.at
            for container in pod.containers.values():
                remember(container.kills, Kill(line.at, "sandbox_changed", "the pod's sandbox was no longer ready"))
        case seen.PodRemoved() if pod.view is None:
            status.leave(node, pod, line.at)
        case seen.PodRemoved(static=True) if not pod.terminating:
            pod.terminating = True
            node.emit("terminating", line.at, pod)
