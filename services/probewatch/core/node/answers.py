"""The readiness view's answer for each pod.

An answer stands for one lease from the last moment at which some source vouched for it and none contradicted it.
"""

import math
from typing import Literal, NamedTuple

from probewatch.contracts.batches import Blockage
from probewatch.contracts.readiness import Answer, ContainerAnswer, Entry
from probewatch.contracts.wording import reason_in_words
from probewatch.core.node import blockages
from probewatch.core.node.context import Node, ProbeRef
from probewatch.core.node.pod_readiness import Obstacle, obstacles
from probewatch.core.node.state import Container, Pod, ProbeState
from probewatch.core.pods import PodView

RENEWAL_MARGIN = 2.0  # An answer turns unknown, with its reason, just before its key would expire.
Source = Literal["pods_api", "api_server", "log", "counters"]


class Patience(NamedTuple):
    lease: float = 15
    kubelet_grace: float = 10


class Evidence(NamedTuple):
    confirmed: float
    source: Source | None
    doubt: str | None = None


def evidence(node: Node, pod: Pod, patience: Patience) -> Evidence:
    sources = node.sources
    now = node.state.now
    if pod.view is None:
        return Evidence(now, None, "not synced: the pod's status has not been seen")
    if pod.view.finished:
        return Evidence(now, _status_source(node))
    if now - sources.kubelet.seen_at > patience.kubelet_grace:
        return Evidence(now, None, "the kubelet is not answering")
    confirmed, source = _last_vouched(node, pod)
    confirmed = min(confirmed, sources.kubelet.seen_at)
    oldest_allowed = now - patience.lease + RENEWAL_MARGIN
    if confirmed < oldest_allowed:
        return Evidence(now, None, "no source can see this pod change")
    contradicted_since = _contradicted_since(node, pod)
    # If one container may have failed before another passed, the pod may never have been ready.
    if contradicted_since < oldest_allowed or (pod.ready and contradicted_since < pod.changed_at):
        return Evidence(now, None, "the sources disagree about this pod")
    return Evidence(min(confirmed, contradicted_since), source)


def _status_source(node: Node) -> Source:
    return "pods_api" if node.sources.status.local else "api_server"


def _last_vouched(node: Node, pod: Pod) -> tuple[float, Source]:
    """When a source last vouched for the pod, and which."""
    status = node.sources.status
    log = node.sources.log
    # The first list after an API outage is stale, so it vouches only for a pod that has been updated since.
    is_fresh = status.seen_at >= status.settles_at or pod.status_at > (status.listed_at or 0)
    by_status = status.seen_at if is_fresh else 0
    is_ready_unseen = pod.ready and pod.changed_at > status.seen_at and not node.status_is_current
    if is_ready_unseen and any(container.is_condemned for container in pod.containers.values()):
        by_status = 0  # The pass may be a replacement's, whose startup probe has yet to pass.
    if not (pod.known_to_kubelet or node.status_is_current):
        return node.sources.kubelet.restart_noted_at, _status_source(node)
    if node.log_shows_all_of(pod):
        if log.read_at > by_status - RENEWAL_MARGIN:
            return max(by_status, log.read_at), "log"
    elif not node.status_is_current and (by_counters := _vouched_by_counters(node, pod)) > by_status:
        return by_counters, "counters"
    return by_status, _status_source(node)


def _vouched_by_counters(node: Node, pod: Pod) -> float:
    """One probe that has had no pass keeps a pod unready. To be ready, each container needs results that show it."""
    for container in pod.containers.values():
        probe = container.probes.get("readiness") if container.started else container.probes.get("startup")
        probe = probe or container.probes.get("readiness")
        if probe and not probe.verdict.passes and probe.verdict.state is not ProbeState.UNKNOWN:
            if probe.crosscheck.may_have_changed_since is None:
                return node.sources.counters.scraped_at or 0
    return min(map(_shown_ready_at, pod.containers.values()), default=0)


def _shown_ready_at(container: Container) -> float:
    """A container is probed only while it runs and has started."""
    if not container.ready or container.is_condemned:
        return 0
    startup = container.probes.get("startup")
    if startup and startup.run and startup.verdict.state is ProbeState.PASSING:
        return 0  # A startup probe that has passed is not called again, so this is a replacement's.
    probe = container.probes.get("readiness") or container.probes.get("liveness")
    return probe.crosscheck.confirmed_at if probe else 0


def _contradicted_since(node: Node, pod: Pod) -> float:
    """The earliest time from which something suggests that the pod's state is no longer as the machine has it."""
    since = math.inf
    for ref in node.active_probes_of(pod):
        if ref.probe.kind != "liveness":
            since = min(since, _probe_contradicted_since(ref))
    if pod.unattributed and not pod.terminating:
        waiting = [container for container in pod.containers.values() if not container.ready]
        passes = [line for line in pod.unattributed if not all(each.is_past for each in line.candidates)]
        if waiting and len(passes) >= len(waiting):  # Each unready container may have passed or started.
            since = min(since, passes[len(waiting) - 1].logged_at)
    return since


def _probe_contradicted_since(ref: ProbeRef) -> float:
    node, pod, container, probe = ref
    verdict = probe.verdict
    crosscheck = probe.crosscheck
    claim = probe.crosscheck.claim
    log_would_show_it = node.log_shows_probes_of(pod)
    if verdict.state is ProbeState.UNKNOWN and container.running:
        return verdict.changed.earliest
    if verdict.state is ProbeState.WAITING and (passed_from := ref.may_have_passed_with_no_line()):
        return passed_from
    is_disputed = claim is not None and claim.passing != verdict.passes
    may_be_a_replacement = container.is_condemned and not node.log_shows_all_of(pod)
    if verdict.passes and is_disputed and may_be_a_replacement and "startup" in container.probes:
        return verdict.changed.earliest  # From 1.35 that can pass before its startup probe has.
    # A verdict that is dated only roughly is known to have held at just one moment, which may be the earliest.
    since = max(verdict.changed.earliest, crosscheck.confirmed_at)
    if is_disputed and not (verdict.is_sure or verdict.passes):
        return since  # If the failure was a wrong guess, neither the log nor the counters will show a change.
    if (change := crosscheck.counted_change) and change.passing != verdict.passes and not change.undone:
        return change.when.latest if log_would_show_it else change.when.earliest
    if claim and is_disputed and crosscheck.claim_is_ahead:
        return claim.changed.earliest
    if verdict.state is ProbeState.RECHECKING and (is_disputed or claim is None):
        # Status is no help until the new kubelet has judged it.
        if log_would_show_it:
            return math.inf
        return crosscheck.may_have_changed_since or node.sources.counters.scraped_at or verdict.changed.latest
    is_ahead_of_status = log_would_show_it or (crosscheck.claims_due and crosscheck.may_have_changed_since is None)
    if is_disputed and (node.sources.status.live or not is_ahead_of_status):
        if log_would_show_it:
            known_until = ref.known_not_passing_until()
            if not verdict.passes and known_until < node.sources.kubelet.restarted_at:
                return max(since, known_until)  # The last kubelet may have ended between a pass and its line.
            return max(since, node.sources.status.settles_at, node.sources.status.flicker.latest)
        if node.sources.counters.live and crosscheck.may_have_changed_since is None:
            return math.inf
        return max(since, crosscheck.may_have_changed_since or 0) if node.sources.counters.live else since
    return math.inf


def entry(node: Node, pod: Pod, found: Evidence) -> Entry:
    view = pod.view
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
        _fill_in(answer, pod, view, blockages.find(node, pod))
    owns_ips = view is not None and not (view.finished or view.host_network)
    return Entry(answer=answer, confirmed=found.confirmed, created=view.created_at if view else 0, owns_ips=owns_ips)


def _fill_in(answer: Answer, pod: Pod, view: PodView, blockage: Blockage | None) -> None:
    found = obstacles(pod)
    reasons = [obstacle.sentence for obstacle in found]
    if blockage:
        answer.problem = blockage.reason
        if found and not blockage.evidence:  # A loop's container can be ready between two crashes.
            reasons.insert(0, f"the pod {reason_in_words(blockage.reason, blockage.message)}")
    elif found and not pod.terminating:
        answer.problem = _why_it_runs_unready(pod, found[0])
    if pod.terminating:
        reasons.append("the pod is terminating")
    answer.state = "not ready" if reasons else "ready"
    answer.reason = "; ".join(reasons) or "every container is ready"
    answer.serving = not found
    answer.resize = view.resize
    answer.conditions = {name: condition.holds for name, condition in view.conditions.items()}
    answer.conditions["ContainersReady"] = all(obstacle.cause == "readiness_gate" for obstacle in found)
    answer.conditions["Ready"] = not found
    sidecars = {reported.name for reported in view.containers if reported.sidecar}
    answer.containers = tuple(
        ContainerAnswer(
            name=name,
            sidecar=name in sidecars,
            running=container.running,
            started=container.started,
            ready=container.ready,
            restart_count=container.restart_count + len(container.logged_starts),
        )
        for name, container in pod.containers.items()
    )


def _why_it_runs_unready(pod: Pod, obstacle: Obstacle) -> str | None:
    """A container that is only starting is no problem."""
    if obstacle.cause == "readiness_gate":
        return "readiness_gate"
    for container in pod.containers.values():
        probe = container.probes.get("readiness")
        if probe and probe.verdict.state in (ProbeState.FAILING, ProbeState.NEVER_READY):
            return "readiness_probe"
    return None
