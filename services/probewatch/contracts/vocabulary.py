"""The fixed words of the records.

The code that writes records is checked against these. The records' own fields stay plain strings, because a reader
must accept a word that a later release adds.
"""

from typing import Literal, get_args

ProbeKind = Literal["startup", "readiness", "liveness"]
PROBE_KINDS: tuple[ProbeKind, ...] = get_args(ProbeKind)
BatchSource = Literal["agent", "collector"]

ChangeKind = Literal[
    "failing", "failed", "never_ready", "passed", "cause_changed", "errored", "warning", "stalled", "recovered",
    "flapping", "settled", "restarted", "pod_ready", "pod_unready", "found_unready", "resize", "finished",
    "terminating", "gone", "found_ready", "blocked", "unblocked", "throttled",
    "kubelet_restarted", "node_silent", "node_back", "node_not_ready", "node_ready", "gap",
]  # fmt: skip
# The last four are only for the compactor, which does not pass them on.
TransitionKind = ChangeKind | Literal["found", "listed", "workloads_listed", "node_deleted"]

RestartCause = Literal[
    "liveness_probe", "startup_probe", "oom_killed", "resize", "spec_changed", "sandbox_changed",
    "all_containers_restarted", "exited", "unknown",
]  # fmt: skip
UnreadyCause = Literal[
    "readiness_probe", "startup_probe", "container_stopped", "readiness_gate", "node_controller", "finished", "unknown"
]
SummaryState = Literal["passing", "failing", "unready", "starting", "errored", "stalled", "gone", "unknown"]

Scope = Literal["node", "rollout", "shared", "workload"]
FindingKind = Literal[
    "slow_start", "tight_timeout", "cpu_throttled", "never_passes", "unreachable", "liveness_follows_dependency"
]
# A workload has no ready pod; or too few to be trusted with its load; or more than that. The worst comes first.
Impact = Literal["down", "major", "minor"]
