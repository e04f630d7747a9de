"""The readiness view's answer for each pod, with the evidence that it rests on."""

from typing import NamedTuple

from probewatch.contracts.readiness import Answer, ContainerAnswer, Entry
from probewatch.core.node.context import Node
from probewatch.core.node.state import CONTAINERS, Pod
from probewatch.core.node.verdicts import holding_back

RENEWAL_MARGIN = 2.0  # an answer turns unknown, with its reason, just before its key would expire


class Patience(NamedTuple):
    lease: float = 15
    kubelet_grace: float = 10


class Evidence(NamedTuple):
    confirmed: float
    source: str | None
    doubt: str | None = None


def evidence(node: Node, pod: Pod, patience: Patience) -> Evidence:
    sources, now = node.sources, node.state.now
    status_source = "pods_api" if sources.pods_local else "api_server"
    if pod.view and pod.view.finished:
        return Evidence(now, status_source)
    if pod.view is None:
        return Evidence(now, None, "not synced: the pod's status has not been seen")
    if now - sources.kubelet_seen_at > patience.kubelet_grace:
        return Evidence(now, None, "the kubelet is not answering")
    confirmed, source = 0.0, status_source
    if now >= sources.pods_settle_at or pod.status_at > (sources.pods_listed_at or 0):
        confirmed = sources.pods_seen_at if sources.pods_seen_at >= min(sources.pods_settle_at, pod.status_at) else 0
    if not (pod.adopted or node.status_is_current):
        confirmed = min(max(confirmed, sources.restart_noted_at), sources.restart_noted_at)
    elif sources.log_level == CONTAINERS and not (pod.log_is_unclear or pod.loose_ids):
        if sources.log_read_at > confirmed - RENEWAL_MARGIN:
            confirmed, source = max(confirmed, sources.log_read_at), "log"
    elif not node.status_is_current and (counted := _counted_until(pod)) > confirmed:
        confirmed, source = counted, "counters"
    confirmed = min(confirmed, sources.kubelet_seen_at)
    if now - confirmed > patience.lease - RENEWAL_MARGIN:
        return Evidence(now, None, "no source can see this pod change")
    if any(subject.probe.counter.murky_until > now for subject in node.subjects(pod, "readiness")):
        return Evidence(now, None, "its probe changed while no source could see it")
    return Evidence(confirmed, source)


def _counted_until(pod: Pod) -> float:
    """A stopped container is not probed, so moving counters vouch for a running one, and only for that."""
    moments = []
    for container in pod.containers.values():
        moved_at = max((probe.counter.moved_at for probe in container.probes.values()), default=0)
        moments.append(moved_at if container.running and not container.doomed else 0)
    return min(moments, default=0)


def entry(node: Node, pod: Pod, found: Evidence) -> Entry:
    view, reasons = pod.view, holding_back(pod)
    answer = Answer(
        state="unknown",
        reason=found.doubt or "",
        source=found.source,
        node=node.state.node,
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.uid,
        workload=view.workload if view else None,
        terminating=pod.terminating,
        ips=view.ips if view else (),
    )
    if view and not found.doubt:
        words = [sentence for _, sentence in reasons] + ["the pod is terminating"] * pod.terminating
        answer.state = "not ready" if words else "ready"
        answer.reason = "; ".join(words) or "every container is ready"
        answer.serving, answer.resize = not reasons, view.resize
        answer.conditions = {name: condition.holds for name, condition in view.conditions.items()}
        answer.conditions["ContainersReady"] = all(cause == "readiness_gate" for cause, _ in reasons)
        answer.conditions["Ready"] = not reasons
        sidecars = {status.name for status in view.containers if status.sidecar}
        answer.containers = tuple(
            ContainerAnswer(
                name=name,
                sidecar=name in sidecars,
                running=bool(container.running),
                started=container.started,
                ready=container.ready,
                restart_count=container.restart_count + len(container.logged_starts),
            )
            for name, container in pod.containers.items()
        )
    owns_ips = view is not None and not (view.finished or view.host_network)
    return Entry(answer=answer, confirmed=found.confirmed, created=view.created_at if view else 0, owns_ips=owns_ips)


def current_pods(node: Node) -> list[Pod]:
    return [pod for pod in node.state.pods.values() if pod.gone_at is None and pod.view is not None]
