"""Judges a workload as a whole: it is well only if it has the ready pods that it wants, or something excuses it."""

from collections.abc import Iterable
from typing import NamedTuple

from probewatch.contracts.states import Trouble
from probewatch.contracts.text import printable
from probewatch.contracts.times import LATEST_TIME, spoken_duration
from probewatch.contracts.wording import counted, some_of
from probewatch.core.problems.cluster import COLLECTOR, ClusterHealth
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.stuck import STUCK_AFTER

IGNORE = "probewatch/ignore"
MIN_READY = "probewatch/min-ready"
_WANT_NO_STEADY_NUMBER = ("Pod/", "Job/", "CronJob/")
CREATED_WITHIN = 10.0  # A controller makes a missing pod within this time.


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


def remarks_on(health: ClusterHealth, workloads: Iterable[WorkloadHealth]) -> list[str]:
    """What an answer about these workloads leaves out, or cannot show."""
    ignored = 0
    uncounted = 0
    mistakes = []
    for workload in workloads:
        intent = intent_of(health, workload)
        ignored += intent.is_ignored
        uncounted += workload.record is None and not workload.name.startswith(_WANT_NO_STEADY_NUMBER)
        for mistake in intent.mistakes:
            mistakes.append(f"{workload.namespace}/{workload.name}: {mistake}")
    collector = health.nodes.get(COLLECTOR)
    remarks = [collector.limit] if collector and collector.limit else []
    if uncounted:
        which = counted(uncounted, "workload")
        remarks.append(f"The controller of {which} was not read, so a pod that is missing there would not show.")
    if ignored:
        remarks.append(f"{IGNORE} leaves out {counted(ignored, 'workload')}.")
    if mistakes:
        remarks.append(f"An annotation is not used, because it cannot be read. {some_of(sorted(mistakes))}.")
    return remarks
