"""Groups the pods of each workload that share a reason into `problem.v1`, with the worst first."""

import shlex
from collections import defaultdict
from typing import NamedTuple, get_args

from probewatch.contracts.answers import MAX_NAMED_PODS, Problem
from probewatch.contracts.faults import BY_REASON, DESCRIBE_WORKLOAD, WARNINGS, Fault
from probewatch.contracts.states import Trouble
from probewatch.contracts.times import to_datetime
from probewatch.contracts.vocabulary import Impact
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.intent import intent_of, intent_of_node
from probewatch.core.problems.last_change import last_change_of
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.workloads import impact_of, names_no_cause, own_troubles, problem_in

IMPACTS = get_args(Impact)
Members = list[tuple[PodHealth | None, Trouble]]  # A trouble of the workload itself has no pod.


class Rank(NamedTuple):
    """Problems sort by this, with the worst first. It is much smaller than the problem, which it identifies."""

    is_silenced: bool
    is_warning: bool
    impact: int
    minus_share: float
    minus_pods: int
    since: float
    namespace: str
    workload: str
    reason: str
    cluster: str


class Found(NamedTuple):
    """The members of one workload that share a reason."""

    cluster: str
    health: ClusterHealth
    workload: WorkloadHealth
    reason: str
    members: Members
    now: float

    @property
    def impact(self) -> Impact:
        return impact_of(self.health, self.workload, self.health.serving(self.workload))

    @property
    def silenced_until(self) -> float | None:
        """A Node's silence covers its pods, as long as their workload has others."""
        until = intent_of(self.health, self.workload).silenced_until
        if self.reason == "node" and self.impact != "down":
            of_nodes = (intent_of_node(self.health, pod.node).silenced_until for pod, _ in self.members if pod)
            until = max(until, min(of_nodes))
        return until if until > self.now else None


def problems_of(cluster: str, health: ClusterHealth, now: float) -> list[Problem]:
    ranked = []
    for workload in health.workloads.values():
        for reason, members in members_by_reason(health, workload, now).items():
            found = Found(cluster, health, workload, reason, members, now)
            ranked.append((rank_of(found), problem_of(found)))
    return [problem for _, problem in sorted(ranked, key=lambda pair: pair[0])]


def members_by_reason(health: ClusterHealth, workload: WorkloadHealth, now: float) -> dict[str, Members]:
    by_reason: dict[str, Members] = defaultdict(list)
    for pod in workload.pods.values():
        if trouble := problem_in(health, workload, pod, now):
            by_reason[trouble.reason or ""].append((pod, trouble))
    is_explained = any(not _may_be_serving(members) for members in by_reason.values())
    for trouble in own_troubles(health, workload):
        if trouble.due_at <= now and not (is_explained and names_no_cause(trouble)):
            by_reason[trouble.reason or ""].append((None, trouble))
    return by_reason


def _may_be_serving(members: Members) -> bool:
    return all(trouble.kind in WARNINGS for _, trouble in members)


def _affected(workload: WorkloadHealth, members: Members) -> int:
    if members[0][0]:
        return len(members)
    return max(1, (_wanted(workload) or 0) - workload.ready)


def _wanted(workload: WorkloadHealth) -> int | None:
    return workload.record.wanted if workload.record else None


def rank_of(found: Found) -> Rank:
    cluster, _, workload, reason, members, _ = found
    affected = _affected(workload, members)
    share = affected / max(affected, len(workload.pods), _wanted(workload) or 0)
    since = min(trouble.since for _, trouble in members)
    weight = (found.silenced_until is not None, _may_be_serving(members), IMPACTS.index(found.impact))
    return Rank(*weight, -share, -affected, since, workload.namespace, workload.name, reason, cluster)


def problem_of(found: Found) -> Problem:
    cluster, health, workload, reason, members, _ = found
    silenced_until = found.silenced_until
    pod, trouble = min(members, key=lambda member: (member[1].since, member[0].name if member[0] else ""))
    pods = [each for each, _ in members if each]
    container = trouble.container
    message = trouble.message or trouble.evidence
    if reason == "readiness_probe" and pod and pod.failure and pod.failure.message:
        container = pod.failure.container or container
        message = pod.failure.message
    revisions = {each.revision for each in pods}
    return Problem(
        cluster=cluster,
        namespace=workload.namespace,
        workload=None if workload.name.startswith("Pod/") else workload.name,
        workload_revision=revisions.pop() if len(revisions) == 1 else None,
        reason=reason,
        since=to_datetime(max(0, trouble.since)),
        pods_affected=_affected(workload, members),
        pods_total=len(workload.pods),
        pods_ready=workload.ready,
        pods_wanted=_wanted(workload),
        impact=found.impact,
        silenced_until=to_datetime(silenced_until) if silenced_until else None,
        labels=health.labels_of(workload),
        may_be_serving=_may_be_serving(members),
        pods=sorted(each.name for each in pods)[:MAX_NAMED_PODS],
        nodes=sorted({each.node for each in pods if each.node})[:MAX_NAMED_PODS],
        container=container,
        message=message,
        presumed=all(each.presumed for _, each in members),
        next_command=shlex.join(_next_command(reason, workload, pod, container)),
        last_change=last_change_of(workload, trouble.since),
    )


def _next_command(reason: str, workload: WorkloadHealth, pod: PodHealth | None, container: str | None) -> list[str]:
    kind, _, name = workload.name.partition("/")
    names = {
        "pod": pod.name if pod else "",
        "namespace": workload.namespace,
        "node": pod.node or "" if pod else "",
        "container": container or "",
        "workload": f"{kind.lower()}/{name}",
    }
    template = BY_REASON.get(reason, Fault("")).next_command
    if pod is None and "{pod}" in template:
        template = DESCRIBE_WORKLOAD
    return [word.format_map(names) for word in template.split()]
