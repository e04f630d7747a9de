"""Says which changes begin a trouble and which end one. The kinds of trouble are the conditions of `FAULTS`."""

from typing import Protocol

from probewatch.contracts.faults import BLOCKED, BY_CONDITION, KILLS
from probewatch.contracts.records import Change
from probewatch.contracts.vocabulary import ChangeKind

POD_ENDS: tuple[ChangeKind, ...] = ("terminating", "finished", "gone")
# One fault shows as several troubles of a pod. These are the ones that explain each of the less specific.
EXPLAINED_BY = {
    "unready": frozenset({*BLOCKED.values(), *KILLS}),
    "never_ready": frozenset({*BLOCKED.values(), *KILLS}),
    "flapping": frozenset({*BLOCKED.values(), *KILLS}),
    "errored": frozenset({"probe_blocks"}),
    "stuck": frozenset({"never_ready", *KILLS}),
    "node_silent": frozenset({"node_not_ready"}),
}


class AtProbe(Protocol):
    container: str | None
    probe: str | None


def begins(change: Change) -> str | None:
    if change.terminating:
        return None
    match change.kind, change.probe, change.cause:
        case ("failed", "startup", _) | ("restarted", _, "startup_probe"):
            return "startup_failed"
        case ("failed", "liveness", _) | ("restarted", _, "liveness_probe"):
            return "liveness_killed"
        case ("pod_unready" | "found_unready", _, "finished") | ("found_unready", _, "startup_probe"):
            return None  # A finished pod is meant to be unready, and a startup probe decides when a start is too slow.
        case "pod_unready" | "found_unready", _, "container_stopped" if _is_job(change):
            return None  # A Job's containers are meant to stop.
        case "pod_unready" | "found_unready", _, _:
            return "unready"
        case ("never_ready" | "flapping" | "errored" | "stalled" | "warning") as kind, _, _:
            return kind
        case "node_not_ready", _, "being_removed":
            return "node_leaving"
        case ("node_silent" | "node_not_ready") as kind, _, _:
            return kind
        case "blocked", _, cause:
            return BLOCKED.get(cause or "")
    return None


def ends(change: Change) -> tuple[str, ...]:
    """The kinds of trouble that a change ends. Check `is_within` too."""
    match change.kind:
        case "passed" if change.probe == "startup":
            return ("startup_failed",)
        case "passed":
            return ("never_ready",)
        case "pod_ready" | "found_ready":
            return ("unready", "never_ready", "startup_failed")
        case "recovered" if change.cause:
            return (change.cause,)
        case "settled":
            return ("flapping",)
        case "node_back":
            return ("node_silent",)
        case "node_ready":
            return ("node_not_ready", "node_leaving")
        case "unblocked" if change.cause in BLOCKED:
            return (BLOCKED[change.cause or ""],)
    if change.kind in POD_ENDS:
        return tuple(BY_CONDITION)
    return ()


def is_within(trouble: AtProbe, ending: Change) -> bool:
    """A change that names a container or a probe ends only their troubles."""
    return ending.container in (None, trouble.container) and ending.probe in (None, trouble.probe)


def shows_departure(change: Change) -> bool:
    """Whether the pod is no longer meant to run where the change is."""
    has_left_the_queue = change.kind == "unblocked" and change.node is None
    return change.terminating or change.kind in POD_ENDS or change.cause == "finished" or has_left_the_queue


def sort_of(change: Change) -> tuple[str | None, ...]:
    """Of a pod's changes before a moment, the last of each sort is enough to tell how the pod was then."""
    return change.container, change.probe, change.kind, change.cause


def began_at(change: Change, at: float | None = None) -> float:
    """A state that was found is older than its change. `at` is the change's time by a better clock."""
    if at is None:
        at = change.time.timestamp()
    if change.kind in ("found_unready", "found_ready", "blocked"):
        return earlier_by(at, change.duration_seconds)
    return at


def earlier_by(at: float, seconds: float | None) -> float:
    return round(min(max(0, at - (seconds or 0)), at), 3)


def _is_job(change: Change) -> bool:
    return (change.workload or "").startswith(("Job/", "CronJob/"))
