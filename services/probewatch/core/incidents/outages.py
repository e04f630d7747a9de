"""Sums up what is wrong with one workload, or with one node."""

from collections import Counter
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from probewatch.contracts.faults import WARNINGS
from probewatch.contracts.states import Trouble
from probewatch.contracts.times import spoken_duration
from probewatch.contracts.wording import counted
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.workloads import problem_in

# Default probes need 30 s to reach their threshold, and are called up to a period apart. This is twice that.
TOGETHER = 60.0
FEWEST_PODS = 3  # Two pods fail within a minute of each other too often by chance.
ROLLOUT_SHOWS_WITHIN = 600.0  # This is a Deployment's own default deadline.
PROVEN_AFTER = 300.0
NODE_RECOVERS_WITHIN = 300.0
_ANSWERS = ("http_", "grpc_", "exec")  # The application itself gave such a failure, so its node could reach it.


class Failing(Struct, gc=False):
    """A storm makes one for every pod at each review. A Struct is the quickest to make."""

    workload: str
    pod: PodHealth
    trouble: Trouble
    began_at: float  # It is the first failed call, where that was announced.

    @property
    def had_been_well(self) -> bool:
        """A pod with no readiness probe is ready from its first second, so only time shows that it had started."""
        return self.pod.has_been_ready and (self.pod.probed or self.began_at - self.pod.first_seen_at >= PROVEN_AFTER)

    @property
    def way(self) -> str | None:
        """Applications answer one outage with different 5xx codes, so those are one way."""
        failure_class = self.pod.failure.failure_class if self.pod.failure else None
        if failure_class and self.trouble.reason in ("readiness_probe", "liveness_probe"):
            return "http_5xx" if failure_class.startswith("http_5") else failure_class
        return None if self.trouble.reason == "readiness_probe" else self.trouble.reason


class NodeFault(NamedTuple):
    began_at: float
    evidence: str
    failing_replicas: int = 0  # These are on other nodes, and they speak against this node being the cause.


def failing_among(health: ClusterHealth, pods: Iterable[tuple[str, PodHealth]], now: float) -> list[Failing]:
    """The earliest comes first."""
    found = []
    for key, pod in pods:
        trouble = problem_in(health, health.workloads[key], pod, now)
        if trouble and trouble.kind not in WARNINGS:
            began_at = min(trouble.since, pod.failure.began_at) if pod.failure else trouble.since
            found.append(Failing(key, pod, trouble, began_at))
    return sorted(found, key=attrgetter("began_at", "pod.name"))


def bad_rollout(workload: WorkloadHealth, failing: list[Failing]) -> str | None:
    """Returns the evidence, if only the newest revision's pods fail: beside older ones that pass, or soon after it."""
    first = failing[0]
    new = first.pod.revision
    if new is None or any(each.pod.revision != new for each in failing):
        return None
    new_pods = [pod for pod in workload.pods.values() if pod.revision == new]
    old_pods = [pod for pod in workload.pods.values() if pod.revision != new]
    if sum(1 for pod in new_pods if pod.ready and not _has_a_reason(pod)) >= len(failing):
        return None
    rolled_out_at = min(pod.first_seen_at for pod in new_pods)
    old_ready = sum(1 for pod in old_pods if pod.ready)
    newest = workload.revision
    change = workload.record.last_change if workload.record else None
    if old_ready and rolled_out_at > min(pod.first_seen_at for pod in old_pods):
        beside = f"while {old_ready} of {len(old_pods)} older were ready"
    elif newest and newest.is_a_change and newest.name == new and _is_soon_after(newest.first_seen_at, first):
        beside = f"{spoken_duration(max(1, first.began_at - newest.first_seen_at))} after it was rolled out"
    elif change and change.revision == new and _is_soon_after(change.at, first):
        beside = f"{spoken_duration(max(1, first.began_at - change.at))} after it was rolled out"
    else:
        return None
    return (
        f"Of the new revision {new}, {len(failing)} of {counted(len(new_pods), 'pod')} failed, {beside}. "
        f"The first reason was {reason_and_way(first.trouble.reason, first.way)}."
    )


def _is_soon_after(rolled_out_at: float, failing: Failing) -> bool:
    return failing.trouble.reason != "node" and failing.began_at - rolled_out_at <= ROLLOUT_SHOWS_WITHIN


def _has_a_reason(pod: PodHealth) -> bool:
    return any(trouble.reason for trouble in pod.troubles)


def reason_and_way(reason: str | None, way: str | None) -> str:
    return f"{reason} ({way})" if way and way != reason else f"{reason}"


def node_not_ready(health: ClusterHealth, name: str, failing: list[Failing]) -> NodeFault | None:
    if not_ready := health.node_trouble(name, "node_not_ready"):
        said = f": {not_ready.message}" if not_ready.message else "."
        return NodeFault(not_ready.since, f"Node {name} is not ready{said}")
    back_at = came_back_at(health, name)  # Its pods keep the mark for a moment after that.
    if marked := [each for each in failing if each.trouble.reason == "node" and each.trouble.since > back_at]:
        return NodeFault(marked[0].trouble.since, f"The node controller marked {len(marked)} pods of {name} unready.")
    return None


def came_back_at(health: ClusterHealth, name: str) -> float:
    """It is 0 if the node has not lately been down."""
    node = health.nodes.get(name)
    return (
        max((each.ended_at or 0 for each in node.troubles if each.kind == "node_not_ready"), default=0) if node else 0
    )


class Elsewhere(NamedTuple):
    """How the rest of the cluster is."""

    failing_pods_of: Callable[[str], int]
    failing_pods: int


def node_fails(health: ClusterHealth, name: str, failing: list[Failing], elsewhere: Elsewhere) -> NodeFault | None:
    """Most of the node's probed pods have failed together, and pods on other nodes have not."""
    recovered_at = came_back_at(health, name) + NODE_RECOVERS_WITHIN  # Until then, its pods may be starting again.
    candidates = [each for each in failing if each.pod.probed and each.pod.has_been_ready]
    together = _largest_group([each for each in candidates if each.began_at > recovered_at])
    workloads = Counter(each.workload for each in together)
    if len(together) < FEWEST_PODS or len(workloads) < 2:
        return None
    pods_here = list(health.pods_on(name))
    probed = sum(pod.probed for _, pod in pods_here)
    if 2 * len(together) <= probed:
        return None
    here = Counter(key for key, _ in pods_here)
    failing_here = Counter(each.workload for each in failing)
    replicas = sum(len(health.workloads[key].pods) - here[key] for key in workloads)
    failing_replicas = sum(elsewhere.failing_pods_of(key) - failing_here[key] for key in workloads)
    span = spoken_duration(max(1, together[-1].began_at - together[0].began_at))
    evidence = f"{len(together)} of the {probed} probed pods of {name} began to fail within {span}"
    if replicas:
        evidence += f", while {replicas - failing_replicas} of their {replicas} replicas on other nodes pass"
        is_the_node = 2 * failing_replicas < replicas
    else:
        answered = sum((each.way or "").startswith(_ANSWERS) for each in together)
        others_fail = 2 * (elsewhere.failing_pods - len(failing)) > health.pod_count - len(pods_here)
        is_the_node = 2 * answered < len(together) and not others_fail
    return NodeFault(together[0].began_at, f"{evidence}.", failing_replicas) if is_the_node else None


def _largest_group(failing: list[Failing]) -> list[Failing]:
    """The most that began within `TOGETHER` of each other."""
    best = slice(0, 0)
    first = 0
    for last, each in enumerate(failing):
        while each.began_at - failing[first].began_at > TOGETHER:
            first += 1
        if last + 1 - first > best.stop - best.start:
            best = slice(first, last + 1)
    return failing[best]
