"""Judges a workload as a whole: it is well only if it has the ready pods that it wants, or something excuses it."""

from typing import NamedTuple

from probewatch.contracts.states import Trouble
from probewatch.contracts.text import printable
from probewatch.contracts.times import LATEST_TIME
from probewatch.contracts.wording import counted, some_of
from probewatch.core.problems.blockage import FIRST_MINUTE
from probewatch.core.problems.cluster import ClusterHealth
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.stuck import STUCK_AFTER

IGNORE = "probewatch/ignore"
MIN_READY = "probewatch/min-ready"
REPLACED_WITHIN = 30.0  # The state of a pod's replacement follows its tombstone within this time.


class Intent(NamedTuple):
    """What a workload's annotations say. A value that cannot be read is a mistake, and hides nothing."""

    is_ignored: bool = False
    min_ready: int | None = None
    mistakes: tuple[str, ...] = ()


_PLAIN = Intent()


def intent_of(health: ClusterHealth, workload: WorkloadHealth) -> Intent:
    annotations = health.annotations_of(workload)
    if not annotations:
        return _PLAIN
    mistakes = []
    ignore = annotations.get(IGNORE, "false").strip().lower()
    if ignore not in ("true", "false"):
        mistakes.append(f'{IGNORE} is "{printable(annotations[IGNORE])}", and not "true" or "false"')
    min_ready = annotations.get(MIN_READY, "").strip()
    is_a_number = min_ready.isascii() and min_ready.isdecimal()
    if MIN_READY in annotations and not is_a_number:
        mistakes.append(f'{MIN_READY} is "{printable(min_ready)}", and not a whole number')
    return Intent(ignore == "true", int(min_ready) if is_a_number else None, tuple(mistakes))


def is_excused(health: ClusterHealth, workload: WorkloadHealth) -> bool:
    intent = intent_of(health, workload)
    return intent.is_ignored or (intent.min_ready is not None and workload.ready >= intent.min_ready)


def leaves_with_its_node(health: ClusterHealth, workload: str | None, node: str | None) -> bool:
    """An autoscaler drains a node before it stops it. That leaves only the pods that belong to the node."""
    belongs_to_the_node = workload is None or workload.startswith(("DaemonSet/", "Pod/"))
    return belongs_to_the_node and health.node_trouble(node, "node_leaving") is not None


def problem_in(health: ClusterHealth, workload: WorkloadHealth, pod: PodHealth, now: float) -> Trouble | None:
    """A pod's problem, unless its workload or its node excuses it."""
    trouble = health.problem_of(pod, now)
    if trouble is None or is_excused(health, workload) or leaves_with_its_node(health, workload.name, pod.node):
        return None
    return trouble


def own_troubles(health: ClusterHealth, workload: WorkloadHealth) -> tuple[Trouble, ...]:
    """Those that belong to no one pod. Check `due_at`."""
    if workload.record is None or is_excused(health, workload):
        return ()
    return workload.record.troubles or tuple(filter(None, [_shortage(workload)]))


def _shortage(workload: WorkloadHealth) -> Trouble | None:
    """It lacks ready pods, is getting no nearer, and no pod has been there for long enough to be blamed."""
    record = workload.record
    assert record is not None
    wanted = (record.wanted or 0) - record.held_back
    short_since = record.short_since or workload.lost_pod_at
    if workload.ready >= wanted or short_since is None:
        return None
    # A rollout can be short for an hour, and is well for as long as its new pods turn ready.
    since = max([short_since, *(pod.changed_at for pod in workload.pods.values() if pod.ready)])
    unready = [pod for pod in workload.pods.values() if not pod.ready]
    if any(pod.is_starting or pod.first_seen_at <= since + FIRST_MINUTE for pod in unready):
        return None  # Such a pod is within its startup probe's budget, or has or will get a reason of its own.
    if unready:
        kind = "stuck"
        message = f"{workload.ready} of {counted(wanted, 'pod')} are ready, and the rest are replaced before they are"
    else:
        kind = "pods_not_created"
        message = f"{workload.ready} of {counted(wanted, 'pod')} are running, and its controller has not said why"
    due_at = since + STUCK_AFTER
    if not unready and workload.lost_pod_at:
        due_at = max(due_at, workload.lost_pod_at + REPLACED_WITHIN)
    due_at = min(due_at, LATEST_TIME)
    return Trouble(kind, since, since, since, reason=kind, due_at=due_at, verdict_at=due_at, message=message)


def remarks_on_annotations(health: ClusterHealth, workloads: list[WorkloadHealth]) -> list[str]:
    intents = [(each, intent_of(health, each)) for each in workloads]
    remarks = []
    if ignored := sum(intent.is_ignored for _, intent in intents):
        remarks.append(f"{IGNORE} leaves out {counted(ignored, 'workload')}.")
    mistakes = [f"{each.namespace}/{each.name}: {mistake}" for each, intent in intents for mistake in intent.mistakes]
    if mistakes:
        remarks.append(f"An annotation is not used, because it cannot be read. {some_of(sorted(mistakes))}.")
    return remarks
