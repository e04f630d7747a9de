"""A change in plain words, for terminals, pages, alerts and Events alike."""

from probewatch.contracts.answers import LastChange
from probewatch.contracts.faults import BY_REASON
from probewatch.contracts.records import Change
from probewatch.contracts.times import spoken_duration

BAD = frozenset({
    "failed", "never_ready", "pod_unready", "found_unready", "restarted", "node_silent", "errored", "stalled",
    "blocked", "node_not_ready",
})  # fmt: skip
GOOD = frozenset({"passed", "pod_ready", "recovered", "settled", "node_back", "unblocked", "node_ready"})
DOUBTFUL = frozenset({"failing", "cause_changed", "warning", "flapping", "gap", "throttled"})
RESTART_CAUSES = {
    "liveness_probe": "killed by its liveness probe",
    "startup_probe": "killed by its startup probe",
    "oom_killed": "out of memory",
    "resize": "resized",
    "spec_changed": "its spec changed",
    "sandbox_changed": "the pod's sandbox was replaced",
    "all_containers_restarted": "a restart rule restarted all of the pod's containers",
    "exited": "exited by itself",
    "unknown": "cause unknown",
}


def tone(kind: str) -> str:
    if kind in BAD:
        return "bad"
    if kind in GOOD:
        return "good"
    if kind in DOUBTFUL:
        return "doubtful"
    return "plain"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some_of(names: list[str], total: int | None = None, most: int = 5) -> str:
    """Give `total` if `names` are only the first of more."""
    if total is None:
        total = len(names)
    shown = names[:most]
    return ", ".join(shown) + (f" and {total - len(shown)} more" if total > len(shown) else "")


def failures_of(change: Change) -> str:
    count = change.failures or 0
    return f"{'' if change.exact else 'at least '}{count} failure{'' if count == 1 else 's'}"


def reason_in_words(reason: str | None, message: str | None = None) -> str:
    words = BY_REASON[reason].words if reason in BY_REASON else reason or ""
    return f"{words}: {message}" if message else words


def change_in_words(change: LastChange, trouble_since: float | None = None) -> str:
    when = f"{change.time:%Y-%m-%d %H:%M:%S} UTC"
    if trouble_since is not None and (lead := trouble_since - change.time.timestamp()) >= 1:
        when += f", {spoken_duration(lead)} before this began"
    return f"{when}: {'; '.join(change.changes) or 'nothing that can be compared'}"


def rollback_in_words(change: LastChange) -> str:
    """It is empty, or a line that a shell takes as it is."""
    doubt = "" if change.previous_was_well else "  # whether that revision was well is not known"
    return change.rollback_command + doubt if change.rollback_command else ""


def describe(change: Change, *, with_message: bool = True) -> str:
    """Says nothing of where or when. The text can hold a probe's output, so escape it for its destination."""
    lasted = spoken_duration(change.duration_seconds) if change.duration_seconds is not None else None
    evidence = "; ".join(change.evidence)
    message = change.message if change.message and with_message else ""
    match change.kind:
        case "failed" | "never_ready" if change.failures:
            parts = [failures_of(change), message]
        case "passed" | "recovered" if change.failures:
            parts = [f"after {failures_of(change)}"]
        case "recovered":
            parts = [f"{change.cause} ended" + (f" after {lasted}" if lasted else "")]
        case "passed" | "pod_ready" | "node_back" | "settled":
            parts = [f"after {lasted}" if lasted else ""]
        case "restarted":
            code = f" (exit code {change.exit_code})" if change.exit_code is not None else ""
            parts = [RESTART_CAUSES.get(change.cause or "unknown", change.cause or "") + code]
        case "cause_changed":
            parts = [f"now {change.failure_class}, {evidence}", message]
        case "gap":
            parts = [lasted if change.duration_seconds and lasted else "", message]
        case "resize":
            parts = [(change.resize or "finished").replace("_", " ")]
        case "finished":
            parts = [change.cause or "", message]
        case "gone" if change.pod is None:
            parts = [evidence or "the Node was deleted"]
        case "blocked":
            parts = [reason_in_words(change.cause, message)]
        case "unblocked":
            parts = [f"{change.cause} ended" + (f" after {lasted}" if lasted else "")]
        case "found_ready":
            parts = [f"it has been ready for {lasted}" if lasted else ""]
        case "throttled":
            share = change.throttled_share or 0
            limit = change.cpu_limit
            parts = [f"its calls fail while it is throttled in {share:.0%} of its CPU periods, at a limit of {limit}"]
        case "node_ready":
            parts = [f"after {lasted}" if lasted else ""]
        case "node_silent":
            parts = ["the agent stopped reporting"]
        case "failing" | "errored" | "warning":
            parts = [message]
        case _:
            parts = [evidence or message]
    text = ": ".join(filter(None, parts))
    if change.container_guessed:
        text += " (the container is a guess)"
    if change.presumed:
        text += " (presumed)"
    return text.strip()
