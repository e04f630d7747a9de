"""Reports a restart that pod status has confirmed, with the best cause that there is evidence for."""

from typing import NamedTuple

from probewatch.contracts.vocabulary import ProbeKind, RestartCause
from probewatch.core.node.context import Node
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Container, Kill, Pod, Probe
from probewatch.core.observations import LogLevel
from probewatch.core.pods import RESTARTING_ALL, ContainerView, Exit, PodView
from probewatch.core.problems.blockage import ExitCause

ROUNDING = 1.5  # Status has whole seconds, and the log trails the runtime.
LONGEST_GRACE = 120.0  # A kill is assumed to come at most this long before the container's death.
_STRONGEST_FIRST: tuple[RestartCause, ...] = (
    "liveness_probe",
    "startup_probe",
    "resize",
    "spec_changed",
    "sandbox_changed",
)
_PROBE_OF: dict[RestartCause, ProbeKind] = {"liveness_probe": "liveness", "startup_probe": "startup"}


class Lifetime(NamedTuple):
    """Of the instance that has ended."""

    born_at: float
    died: Moment
    ended: Exit
    death_is_logged: bool


class Cause(NamedTuple):
    cause: RestartCause
    evidence: tuple[str, ...]
    probe: ProbeKind | None = None
    episode_id: str | None = None
    presumed: bool = False
    wants_evidence: bool = False  # An Event may know better.

    @property
    def is_sure(self) -> bool:
        return not (self.presumed or self.wants_evidence or self.cause == "unknown")


def report(node: Node, pod: Pod, container: Container, view: PodView, status: ContainerView, at: float) -> None:
    """One status can stand for several restarts. Those that the log showed are reported one by one."""
    started_at = status.started_at or at
    ended = status.previous_exit or Exit()
    skipped = status.restart_count - container.restart_count - 1
    logged = [start for start in container.logged_starts if start.latest < started_at][-skipped:] if skipped else []
    unseen = skipped - len(logged)
    place = {"container": container.name, "image": status.image or container.image}
    born_at = 0.0
    for count, start in enumerate(logged, status.restart_count - len(logged)):
        cause = _find_cause(node, container, Lifetime(born_at, start, Exit(), death_is_logged=True))
        if unseen and cause.probe:  # The kill may have ended one of those.
            cause = cause._replace(presumed=True)
        error = ROUNDING + start.width
        node.emit("restarted", start.at, pod, restart_count=count, time_error_seconds=error, **place, **cause._asdict())
        born_at = start.earliest
    born_at = max(born_at - ROUNDING, ended.started_at or 0)
    if ended.reason == RESTARTING_ALL:  # That record has no times.
        born_at = max(born_at, container.last_life.earliest)
    died = Moment.in_second(ended.finished_at or started_at, at)
    if not ended.finished_at:  # Only the replacement's start bounds it.
        died = Moment.between(min(born_at, died.earliest), died.latest, died.at)
    life = _lifetime(container, ended, born_at, died)
    cause = _find_cause(node, container, life)
    if unseen:
        cause = cause._replace(evidence=(*cause.evidence, f"{unseen} earlier restarts were not seen one by one"))
    container.restart_cause = cause.cause
    container.restart_cause_is_sure = cause.is_sure
    node.emit(
        "restarted",
        started_at,
        pod,
        container_id=status.id,
        restart_count=status.restart_count,
        exit_code=None if ended.reason == RESTARTING_ALL else ended.code,  # The kubelet makes that one's up.
        duration_seconds=ended.finished_at - born_at if ended.finished_at and born_at else None,
        during_initialization=not _was_initialized(pod, view, started_at) if status.sidecar else None,
        resize=view.resize,
        time_error_seconds=1 if status.started_at else None,
        exact=not unseen,
        **place,
        **status.settings(),
        **cause._asdict(),
    )
    # A run of failures goes on across a crash, so the replacement can be condemned in its very first second.
    started_by = min(started_at + 1, container.changed.latest) if container.id == status.id else started_at + 1
    started_by = min([started_by, *(start.latest for start in container.logged_starts if start.latest >= started_at)])
    container.logged_starts = [start for start in container.logged_starts if start.earliest > started_at + 2 * ROUNDING]
    container.kills = [
        kill for kill in container.kills if kill.when.at > started_by and kill.when.earliest > life.died.latest
    ]


def cause_of_last_exit(node: Node, container: Container, status: ContainerView) -> ExitCause:
    """A container that waits in back-off has ended, though its restart is minutes away."""
    if status.exit and not status.running:
        died = Moment.in_second(status.exit.finished_at or node.state.now, node.state.now)
        cause = _find_cause(node, container, _lifetime(container, status.exit, status.exit.started_at or 0, died))
        if cause.cause != "unknown":
            return ExitCause(cause.cause, cause.is_sure)
        return ExitCause(container.restart_cause, is_sure=False)
    return ExitCause(container.restart_cause, container.restart_cause_is_sure)


def _lifetime(container: Container, ended: Exit, born_at: float, died: Moment) -> Lifetime:
    death_is_logged = max(born_at + 1, ended.finished_at or 0) <= container.death_logged_at <= died.latest + ROUNDING
    if death_is_logged:
        died = Moment.exactly(container.death_logged_at)
    return Lifetime(born_at, died, ended, death_is_logged)


def _was_initialized(pod: Pod, view: PodView, at: float) -> bool:
    if pod.view and pod.view.holds("Initialized"):
        return True
    return view.holds("Initialized") and (view.since("Initialized") or at) < at


def _find_cause(node: Node, container: Container, life: Lifetime) -> Cause:
    ended = life.ended
    exit_note = () if ended.code is None else (f"exit code {ended.code} ({ended.reason or 'no reason given'})",)
    if ended.reason == "OOMKilled":
        return Cause("oom_killed", exit_note)
    kills = [k for k in container.kills if k.when.latest >= life.born_at and k.when.earliest <= life.died.latest]
    for cause in _STRONGEST_FIRST:
        if matching := [kill for kill in kills if kill.cause == cause]:
            if ended.reason != RESTARTING_ALL or any(_is_within(kill, life) for kill in matching):
                return _killed(cause, matching, life, exit_note)
    if ended.reason == RESTARTING_ALL:
        return Cause("all_containers_restarted", ("a restart rule restarted all of the pod's containers",))
    if kills:
        return Cause("unknown", (kills[-1].evidence, *exit_note), wants_evidence=True)
    if _log_saw_the_end(node, container, life):
        # Without the exit's reason, running out of memory looks the same.
        return Cause("unknown" if ended.code is None else "exited", ("the kubelet logged no kill", *exit_note))
    if ended.code is not None and _no_probe_can_have_killed(node, container, life):
        return Cause("exited", ("no probe condemned it", *exit_note), wants_evidence=True)
    return Cause("unknown", exit_note, wants_evidence=True)


def _is_within(kill: Kill, life: Lifetime) -> bool:
    return life.born_at <= kill.when.earliest and (kill.was_alive or kill.when.latest <= life.died.earliest)


def _killed(cause: RestartCause, kills: list[Kill], life: Lifetime, exit_note: tuple[str, ...]) -> Cause:
    """A probe's verdict that may have come after the container's death, or in another's life, is no proof."""
    presumed = cause in _PROBE_OF and not any(_is_within(kill, life) and not kill.presumed for kill in kills)
    return Cause(
        cause,
        (*dict.fromkeys(kill.evidence for kill in kills), *exit_note),
        probe=_PROBE_OF.get(cause),
        episode_id=next((kill.episode_id for kill in reversed(kills) if kill.episode_id), None),
        presumed=presumed,
    )


def _log_saw_the_end(node: Node, container: Container, life: Lifetime) -> bool:
    log = node.sources.log
    if not node.log_is_live or log.level is not LogLevel.CONTAINERS or not life.death_is_logged:
        return False
    if any(_may_have_reached_its_threshold(probe, life) for probe in _killers(container)):
        return False  # The lines of the verdict and the kill may have been lost.
    return log.complete_since < max(life.born_at, life.died.earliest - LONGEST_GRACE)


def _no_probe_can_have_killed(node: Node, container: Container, life: Lifetime) -> bool:
    """Every probe that can kill was counted up to the death, and never had enough failures."""
    for probe in _killers(container):
        assert probe.spec is not None
        lead_up = life.died.earliest - LONGEST_GRACE - probe.spec.threshold * probe.spec.period
        if node.sources.uncounted_since is not None or probe.covered_from > max(life.born_at, lead_up):
            return False
        if probe.long_run_at > life.born_at or _may_have_reached_its_threshold(probe, life):
            return False
        if not node.sources.counters.live and (not node.log_is_live or node.sources.log.line_at < life.died.earliest):
            return False  # A silent log may be a late one.
    return True


def _may_have_reached_its_threshold(probe: Probe, life: Lifetime) -> bool:
    assert probe.spec is not None
    run = probe.run
    has_a_long_run = run is not None and run.failures >= probe.spec.threshold and run.began_at <= life.died.latest
    return has_a_long_run or probe.logged.failures_ahead < 0


def _killers(container: Container) -> list[Probe]:
    return [probe for probe in container.probes.values() if probe.kind != "readiness" and probe.spec]
