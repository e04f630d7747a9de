"""Says how far a workload's latest revision has got. Older revisions' problems are left out: it may be their fix."""

from collections import defaultdict

from probewatch.contracts.answers import Problem, Rollout
from probewatch.contracts.states import Trouble, WorkloadRecord
from probewatch.contracts.times import to_datetime
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.intent import intent_of
from probewatch.core.problems.last_change import last_change_of
from probewatch.core.problems.report import Found, Members, problem_of
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.workloads.views import KINDS_THAT_ROLL_OUT

CLEARED_WITHIN = 30.0  # By then a controller has withdrawn what it said of the revision before.
_SAID_BY_THE_CONTROLLER = ("pods_not_created", "rollout_stalled")


def rollout_of(cluster: str, health: ClusterHealth, workload: WorkloadHealth, now: float) -> Rollout | None:
    """It is None if the workload does not roll out, or if its controller has not been read."""
    record = workload.record
    if record is None or record.wanted is None or workload.name.partition("/")[0] not in KINDS_THAT_ROLL_OUT:
        return None
    pods = _latest_pods(workload, record)
    ready = [pod for pod in pods if pod.ready and not health.is_down(pod.node)]
    problems = _problems(Found(cluster, health, workload, "", [], now), pods)
    min_ready = intent_of(health, workload).min_ready
    needed = min(record.wanted, record.updated or 0, record.wanted if min_ready is None else min_ready)
    ready_since = None
    if record.is_rolled_out and len(ready) >= needed and not problems:
        changed_at = record.last_change.at if record.last_change else 0
        ready_since = to_datetime(max([changed_at, *(max(pod.changed_at, pod.restarted_at) for pod in ready)]))
    return Rollout(
        cluster=cluster,
        namespace=workload.namespace,
        workload=workload.name,
        workload_revision=record.revision,
        seen_until=to_datetime(now),
        pods_wanted=record.wanted,
        pods_updated=len(pods),
        pods_ready=len(ready),
        pods_older=len(workload.pods) - len(pods),
        ready_since=ready_since,
        problems=problems,
        last_change=last_change_of(workload),
    )


def _latest_pods(workload: WorkloadHealth, record: WorkloadRecord) -> list[PodHealth]:
    pods = list(workload.pods.values())
    if record.revision is not None:
        return [pod for pod in pods if pod.revision == record.revision]
    # Where its revisions may not be read, only the controller's count says that the newest pods are of the latest.
    newest = max(pods, key=lambda pod: pod.first_seen_at, default=None)
    alike = [pod for pod in pods if newest and pod.revision == newest.revision]
    return alike if len(alike) == record.updated and len(alike) == len(pods) else []


def _problems(blank: Found, pods: list[PodHealth]) -> list[Problem]:
    """Whoever waits for a workload wants to hear of it, so `probewatch/ignore` hides nothing here."""
    _, health, workload, _, _, now = blank
    min_ready = intent_of(health, workload).min_ready
    has_standbys = min_ready is not None and workload.ready >= min_ready
    by_reason: dict[str, Members] = defaultdict(list)
    for pod in pods:
        trouble = health.problem_of(pod, now)
        if trouble and not (has_standbys and trouble.reason == "readiness_probe"):
            by_reason[trouble.reason or ""].append((pod, trouble))
    record = workload.record
    assert record is not None
    for trouble in () if by_reason else record.troubles:
        if _is_of_the_latest(trouble, record, now):
            by_reason[trouble.reason or ""].append((None, trouble))
    return [problem_of(blank._replace(reason=reason, members=members)) for reason, members in by_reason.items()]


def _is_of_the_latest(trouble: Trouble, record: WorkloadRecord, now: float) -> bool:
    if record.updated is None or (record.revision is None and not record.updated):
        return False  # Its controller has not yet acted on the latest template.
    changed_at = record.last_change.at if record.last_change else 0
    has_outlasted_the_change = trouble.reason in _SAID_BY_THE_CONTROLLER and now - changed_at > CLEARED_WITHIN
    return trouble.since >= changed_at or has_outlasted_the_change
