"""Words for the identifiers that a page would otherwise show. One that has none here is shown with spaces."""

from probewatch.contracts.faults import BY_REASON
from probewatch.contracts.records import Change
from probewatch.contracts.wording import describe

_WORDS = {
    # Kinds of change
    "failing": "began to fail",
    "failed": "reached its threshold",
    "errored": "could not run",
    "pod_ready": "turned ready",
    "pod_unready": "turned unready",
    "gone": "deleted",
    "gap": "not seen",
    "node_silent": "agent silent",
    "node_back": "agent back",
    # Findings
    "slow_start": "Killed while starting",
    "tight_timeout": "Timeout too tight",
    "cpu_throttled": "CPU throttled",
    "never_passes": "Probe never passes",
    "unreachable": "Pod unreachable",
    "liveness_follows_dependency": "Liveness fails with a dependency",
}


def in_words(identifier: str) -> str:
    return _WORDS.get(identifier, identifier.replace("_", " "))


def reason_in_words(reason: str) -> str:
    return BY_REASON[reason].words if reason in BY_REASON else in_words(reason)


def description(change: Change) -> str:
    if change.kind == "unblocked":
        return f"no longer: it {reason_in_words(change.cause or '')}"
    if change.kind == "cause_changed" and change.failure_class:
        return describe(change).replace(change.failure_class, change.failure_class.replace("_", " "), 1)
    return describe(change)
