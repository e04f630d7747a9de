"""Reports a restart that pod status confirmed, with the best cause that there is evidence for."""

from typing import Any

from probewatch.core.node.context import Node
from probewatch.core.node.state import CONTAINERS, Container, Kill, Pod
from probewatch.core.pods import ContainerView, Exit, PodView

ROUNDING = 1.5  # status has whole seconds, and the log trails the runtime
LONGEST_GRACE = 120.0  # that is assumed between a kill and the death
VAGUE = 12.0
_STRONGEST_FIRST = ("liveness_probe", "startup_probe", "resize", "spec_changed", "sandbox_changed")


def report(node: Node, pod: Pod, container: Container, view: PodView, status: ContainerView, at: float) -> None:
    restarts, container.restart_count = status.restart_count - container.restart_count, status.restart_count
    started_at = status.started_at or at
    previous = status.previous_exit or Exit()
    born_at = previous.started_at or 0
    earlier = [start for start in container.logged_starts if start < started_at][-(restarts - 1) :] * (restarts > 1)
    shared: dict[str, Any] = {"container": container.name, "image": status.image or container.image}
    for index, start in enumerate(earlier):
        details = _cause(node, container, Exit(), earlier[index - 1] if index else 0, start)
        count = status.restart_count - len(earlier) + index
        node.emit("restarted", start, pod, restart_count=count, time_error_seconds=ROUNDING, **shared, **details)
        born_at = max(born_at, start - ROUNDING)
    unseen = restarts - 1 - len(earlier)
    for kill in container.kills:  # one with a vague date may have ended an earlier container
        if (unseen or kill.time_error > VAGUE) and kill.at - kill.time_error < born_at:
            kill.cause = None
    details = _cause(node, container, previous, born_at, started_at)
    if unseen:
        details["evidence"] += (f"{unseen} earlier restarts were not seen one by one",)
        details["exact"] = False
    initialized_at = view.since("Initialized") if view.holds("Initialized") else None
    was_initialized = pod.view is not None and pod.view.holds("Initialized")
    after_initialization = was_initialized or (initialized_at is not None and initialized_at < started_at)
    node.emit(
        "restarted",
        started_at,
        pod,
        container_id=status.id,
        restart_count=status.restart_count,
        exit_code=previous.code,
        duration_seconds=previous.finished_at - born_at if previous.finished_at and born_at else None,
        during_initialization=not after_initialization if status.sidecar else None,
        resize=view.resize,
        time_error_seconds=1 if status.started_at else None,
        **shared,
        **details,
    )
    container.logged_starts = [start for start in container.logged_starts if start > started_at + 2 * ROUNDING]
    container.kills = [kill for kill in container.kills if kill.at > started_at + 1]


def _cause(node: Node, container: Container, ended: Exit, born_at: float, replaced_at: float) -> dict[str, Any]:
    died_at = min(ended.finished_at or replaced_at, replaced_at)
    kills = [kill for kill in container.kills if born_at <= kill.at <= died_at + ROUNDING]
    exit_note = (f"exit code {ended.code} ({ended.reason or 'no reason given'})",) if ended.code is not None else ()
    if ended.reason == "OOMKilled":
        return {"cause": "oom_killed", "evidence": exit_note}
    for cause in _STRONGEST_FIRST:
        if matching := [kill for kill in kills if kill.cause == cause]:
            return _killed(cause, matching, exit_note)
    if kills:
        return {"cause": "unknown", "evidence": (kills[-1].evidence, *exit_note), "wants_evidence": True}
    sources = node.sources
    log_saw_the_end = (
        sources.log_level_since < max(born_at, died_at - LONGEST_GRACE) and container.death_logged_at > born_at
    )
    if sources.log_level == CONTAINERS and log_saw_the_end:
        # Without the exit's reason, running out of memory looks the same.
        cause = "unknown" if ended.code is None else "exited"
        return {"cause": cause, "evidence": ("the kubelet logged no kill", *exit_note)}
    if ended.code is not None and _probes_are_cleared(node, container, born_at, died_at):
        return {"cause": "exited", "evidence": ("no probe condemned it", *exit_note), "wants_evidence": True}
    return {"cause": "unknown", "evidence": exit_note, "wants_evidence": True}


def _killed(cause: str, kills: list[Kill], exit_note: tuple[str, ...]) -> dict[str, Any]:
    return {
        "cause": cause,
        "evidence": (*dict.fromkeys(kill.evidence for kill in kills), *exit_note),
        "episode_id": next((kill.episode_id for kill in kills if kill.episode_id), None),
        "probe": cause.removesuffix("_probe") if cause.endswith("_probe") else None,
    }


def _probes_are_cleared(node: Node, container: Container, born_at: float, died_at: float) -> bool:
    """Every probe that can kill was counted up to the death, and never had enough failures."""
    for probe in container.probes.values():
        if probe.kind == "readiness" or not probe.spec:
            continue
        lead_up = died_at - LONGEST_GRACE - probe.spec.threshold * probe.spec.period
        counted = node.sources.uncounted_since is None and probe.covered_from <= max(born_at, lead_up)
        long_run = probe.long_run_at > born_at or (probe.run and probe.run.failures >= probe.spec.threshold)
        if not counted or long_run or probe.counter.log_lead < 0:
            return False
    return True
