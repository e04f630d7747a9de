"""Judges a workload as a whole: it is well only if it has the ready pods that it wants, or something excuses it."""

from probewatch.contracts.states import Trouble
from probewatch.contracts.times import LATEST_TIME, spoken_duration
from probewatch.contracts.vocabulary import Impact
from probewatch.contracts.wording import counted
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.intent import intent_of
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.stuck import STUCK_AFTER

JOBS = ("Job/", "CronJob/")
CREATED_WITHIN = 10.0  # A controller makes a missing pod within this time.


def is_excused(health: ClusterHealth, workload: WorkloadHealth) -> bool:
    intent = intent_of(health, workload)
    return intent.is_ignored or (intent.min_ready is not None and workload.ready >= intent.min_ready)


def belongs_to_its_node(workload: str) -> bool:
    """A drain leaves its pods where they are."""
    return workload.startswith(("DaemonSet/", "Pod/"))


def leaves_with_its_node(health: ClusterHealth, workload: str, node: str | None) -> bool:
    """An autoscaler drains a node before it stops it. That leaves only the pods that belong to the node."""
    return belongs_to_its_node(workload) and health.node_trouble(node, "node_leaving") is not None


def problem_in(health: ClusterHealth, workload: WorkloadHealth, pod: PodHealth, now: float) -> Trouble | None:
    """A pod's problem, unless its workload or its node excuses it."""
    trouble = health.problem_of(pod, now)
    if trouble is None or is_excused(health, workload) or leaves_with_its_node(health, workload.name, pod.node):
        return None
    return trouble


def starting_pods(health: ClusterHealth, workload: WorkloadHealth, now: float) -> int:
    """They are not ready, and are no problem yet."""
    record = workload.record
    unstated = 0
    if record and record.revision and record.updated and (record.short_since or not record.is_rolled_out):
        # A pod may have no state until its first change, but its controller counts it.
        unstated = max(0, record.updated - sum(pod.revision == record.revision for pod in workload.pods.values()))
    is_whole = not unstated and workload.ready == len(workload.pods)
    if is_whole or workload.name.startswith(JOBS) or is_excused(health, workload):
        return 0
    return unstated + sum(not pod.ready and health.problem_of(pod, now) is None for pod in workload.pods.values())


def own_troubles(health: ClusterHealth, workload: WorkloadHealth) -> tuple[Trouble, ...]:
    """Those that belong to no one pod. Check `due_at`."""
    if workload.record is None or is_excused(health, workload):
        return ()
    reported = workload.record.troubles
    shortage = _shortage(workload) if all(map(names_no_cause, reported)) else None
    return (*reported, shortage) if shortage else reported


def names_no_cause(own_trouble: Trouble) -> bool:
    """It shows only that the workload is not as it should be. So a pod's problem, which says why, stands for it."""
    return own_trouble.due_at > 0 or own_trouble.kind == "rollout_stalled"


def wanted_of(workload: WorkloadHealth) -> int:
    """If its controller does not say, it wants the pods that it has."""
    record = workload.record
    return len(workload.pods) if record is None or record.wanted is None else max(0, record.wanted - record.held_back)


def impact_of(health: ClusterHealth, workload: WorkloadHealth, ready: int) -> Impact:
    """What a problem of the workload means while that many of its pods are ready."""
    if workload.name.startswith(JOBS):  # It serves nobody, but its work does not get done.
        return "major" if workload.pods else "minor"
    wanted = wanted_of(workload)
    is_counted = workload.record is not None and workload.record.wanted is not None
    if not wanted:
        return "minor" if is_counted else "major"
    if ready <= 0:
        return "down"
    min_ready = intent_of(health, workload).min_ready
    has_too_few = 2 * ready < wanted if min_ready is None else ready < min_ready
    return "major" if has_too_few else "minor"


def _shortage(workload: WorkloadHealth) -> Trouble | None:
    """It lacks ready pods, is getting no nearer, and no pod has been there for long enough to be blamed."""
    record = workload.record
    assert record is not None
    wanted = 0 if record.wanted is None else wanted_of(workload)
    short_since = record.short_since or workload.lost_pod_at
    ready = min(workload.ready, record.ready or 0) if record.short_since else workload.ready
    if ready >= wanted or short_since is None:
        return None
    # A rollout can be short for an hour, and is well for as long as its new pods turn ready.
    turned_ready_at = sorted(pod.changed_at for pod in workload.pods.values() if pod.ready)
    since = max([short_since, *turned_ready_at[:ready]])
    unready = [pod for pod in workload.pods.values() if not pod.ready]
    if any(pod.is_starting or pod.first_seen_at <= since + CREATED_WITHIN for pod in unready):
        return None  # Such a pod is within its startup probe's budget, or has or will get a reason of its own.
    counts = f"{ready} of {counted(wanted, 'pod')}"
    kind = "stuck"
    if unready:
        message = f"{counts} are ready, and no new one has turned ready for {spoken_duration(STUCK_AFTER)}"
    elif workload.ready >= wanted:
        message = f"its controller counts {counts} as ready, though their containers are"
    else:
        kind = "pods_not_created"
        message = f"{counts} are running, and its controller has not said why"
    due_at = min(since + STUCK_AFTER, LATEST_TIME)
    return Trouble(kind, since, since, since, reason=kind, due_at=due_at, verdict_at=due_at, message=message)
