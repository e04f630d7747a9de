"""Which changes begin a problem and which end one. The alerter and the publisher share this reading."""

from probewatch.contracts.records import Change

POD_ENDS = ("terminating", "finished", "gone")
_ANY = ("startup_failed", "liveness_killed", "unready", "never_ready", "flapping", "errored", "stalled", "warning")


def begins(change: Change) -> str | None:
    if change.terminating:
        return None
    match change.kind, change.probe, change.cause:
        case ("failed", "startup", _) | ("restarted", _, "startup_probe"):
            return "startup_failed"
        case ("failed", "liveness", _) | ("restarted", _, "liveness_probe"):
            return "liveness_killed"
        case ("pod_unready" | "found_unready", _, "finished") | ("found_unready", _, "startup_probe"):
            return None  # a startup probe's own threshold says when a start is too slow
        case "pod_unready" | "found_unready", _, "container_stopped" if _is_job(change):
            return None  # its containers are meant to stop
        case "pod_unready" | "found_unready", _, _:
            return "unready"
        case "never_ready" | "flapping" | "errored" | "stalled" | "warning" | "node_silent", _, _:
            return change.kind
    return None


def ends(change: Change) -> tuple[str, ...]:
    """A change that names a container or a probe ends only their problems."""
    match change.kind:
        case "passed" if change.probe == "startup":
            return ("startup_failed",)
        case "passed":
            return ("never_ready",)
        case "pod_ready":
            return ("unready", "never_ready", "startup_failed")
        case "recovered" if change.cause:
            return (change.cause,)
        case "settled":
            return ("flapping",)
        case "node_back":
            return ("node_silent",)
    return (*_ANY, "node_silent") if change.kind in POD_ENDS else ()


def is_within(problem: Change, ending: Change) -> bool:
    return ending.container in (None, problem.container) and ending.probe in (None, problem.probe)


def owner(change: Change) -> str:
    return change.pod_uid or f"node {change.node}"


def _is_job(change: Change) -> bool:
    return (change.workload or "").startswith(("Job/", "CronJob/"))
