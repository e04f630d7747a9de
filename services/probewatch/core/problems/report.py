"""Groups the pods of each workload that share a reason into `problem.v1`, with the worst first."""

import shlex
from collections import defaultdict
from typing import NamedTuple

from probewatch.contracts.answers import MAX_NAMED_PODS, Problem
from probewatch.contracts.faults import BY_REASON, WARNINGS, Fault
from probewatch.contracts.states import Trouble
from probewatch.contracts.times import to_datetime
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import PodHealth, WorkloadHealth

Members = list[tuple[PodHealth, Trouble]]


class Rank(NamedTuple):
    """Problems sort by this, with the worst first. It is much smaller than the problem, which it identifies."""

    is_warning: bool
    minus_share: float
    minus_pods: int
    since: float
    namespace: str
    workload: str
    reason: str
    cluster: str


def problems_of(cluster: str, health: ClusterHealth, now: float) -> list[Problem]:
    ranked = []
    for workload in health.workloads.values():
        for reason, members in members_by_reason(health, workload, now).items():
            ranked.append((rank_of(cluster, workload, reason, members), problem_of(cluster, workload, reason, members)))
    return [problem for _, problem in sorted(ranked, key=lambda pair: pair[0])]


def members_by_reason(health: ClusterHealth, workload: WorkloadHealth, now: float) -> dict[str, Members]:
    by_reason: dict[str, Members] = defaultdict(list)
    for pod in workload.pods.values():
        if trouble := health.problem_of(pod, now):
            by_reason[trouble.reason or ""].append((pod, trouble))
    return by_reason


def rank_of(cluster: str, workload: WorkloadHealth, reason: str, members: Members) -> Rank:
    share = len(members) / len(workload.pods)
    since = min(trouble.since for _, trouble in members)
    return Rank(reason in WARNINGS, -share, -len(members), since, workload.namespace, workload.name, reason, cluster)


def problem_of(cluster: str, workload: WorkloadHealth, reason: str, members: Members) -> Problem:
    pod, trouble = min(members, key=lambda member: (member[1].since, member[0].name))
    container = trouble.container
    message = trouble.message or trouble.evidence
    if reason == "readiness_probe" and pod.failure and pod.failure.message:
        container = pod.failure.container or container
        message = pod.failure.message
    revisions = {each.revision for each, _ in members}
    return Problem(
        cluster=cluster,
        namespace=workload.namespace,
        workload=None if workload.name.startswith("Pod/") else workload.name,
        workload_revision=pod.revision if len(revisions) == 1 else None,
        reason=reason,
        since=to_datetime(max(0, trouble.since)),
        pods_affected=len(members),
        pods_total=len(workload.pods),
        pods_ready=workload.ready,
        pods=sorted(each.name for each, _ in members)[:MAX_NAMED_PODS],
        nodes=sorted({each.node for each, _ in members if each.node})[:MAX_NAMED_PODS],
        container=container,
        message=message,
        presumed=all(each.presumed for _, each in members),
        next_command=shlex.join(_next_command(reason, workload, pod, container)),
    )


def _next_command(reason: str, workload: WorkloadHealth, pod: PodHealth, container: str | None) -> list[str]:
    kind, _, name = workload.name.partition("/")
    names = {
        "pod": pod.name,
        "namespace": workload.namespace,
        "node": pod.node or "",
        "container": container or "",
        "workload": f"{kind.lower()}/{name}",
    }
    template = BY_REASON.get(reason, Fault("")).next_command
    return [word.format_map(names) for word in template.split()]
