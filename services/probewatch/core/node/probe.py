"""A probe's verdict, as a table of moves. No other module changes a verdict or announces one.

The kubelet keeps one verdict for each probe of each container instance. Readiness starts as a failure, liveness as a
success, and startup as undecided. Enough failures in a row turn a readiness probe back, and have the container killed
for the other two. This table adds what an observer needs: a state for not knowing, and one for the time after a
kubelet restart, in which the kubelet has forgotten its verdicts but nothing has really changed.

`reconcile` and `containers` decide which event has happened. An event that has no row changes nothing.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec.structs import replace

from probewatch.core.node import pod_readiness, runs
from probewatch.core.node.context import ProbeRef, remember
from probewatch.core.node.moments import NEVER, Moment
from probewatch.core.node.state import Kill, ProbeState, Verdict
from probewatch.core.node.tallies import accrue, urgent_tally_at


class Event(StrEnum):
    PASSED = "passed"  # It reached its success threshold.
    FAILED = "failed"  # A readiness probe reached its failure threshold.
    CONDEMNED = "condemned"  # A liveness or startup probe did.
    FOUND_PASSING = "found passing"  # A source shows how it is, but not that it has changed.
    FOUND_WAITING = "found waiting"
    FOUND_FAILING = "found failing"
    KUBELET_RESTARTED = "kubelet restarted"


class Move(NamedTuple):
    to: ProbeState
    announces: Literal["passed", "failed", "never_ready"] | None = None


MOVES: dict[tuple[ProbeState, Event], Move] = {
    (ProbeState.UNKNOWN, Event.FOUND_PASSING): Move(ProbeState.PASSING),
    (ProbeState.UNKNOWN, Event.FOUND_WAITING): Move(ProbeState.WAITING),
    (ProbeState.UNKNOWN, Event.FOUND_FAILING): Move(ProbeState.FAILING),
    (ProbeState.UNKNOWN, Event.PASSED): Move(ProbeState.PASSING, "passed"),
    (ProbeState.UNKNOWN, Event.FAILED): Move(ProbeState.FAILING, "failed"),
    (ProbeState.UNKNOWN, Event.CONDEMNED): Move(ProbeState.CONDEMNED, "failed"),
    (ProbeState.WAITING, Event.PASSED): Move(ProbeState.PASSING, "passed"),
    (ProbeState.WAITING, Event.FAILED): Move(ProbeState.NEVER_READY, "never_ready"),
    (ProbeState.WAITING, Event.CONDEMNED): Move(ProbeState.CONDEMNED, "failed"),
    (ProbeState.NEVER_READY, Event.PASSED): Move(ProbeState.PASSING, "passed"),
    (ProbeState.PASSING, Event.FAILED): Move(ProbeState.FAILING, "failed"),
    (ProbeState.PASSING, Event.CONDEMNED): Move(ProbeState.CONDEMNED, "failed"),
    (ProbeState.PASSING, Event.KUBELET_RESTARTED): Move(ProbeState.RECHECKING),
    (ProbeState.RECHECKING, Event.PASSED): Move(ProbeState.PASSING),
    (ProbeState.RECHECKING, Event.FAILED): Move(ProbeState.FAILING, "failed"),
    (ProbeState.RECHECKING, Event.CONDEMNED): Move(ProbeState.CONDEMNED, "failed"),
    (ProbeState.FAILING, Event.PASSED): Move(ProbeState.PASSING, "passed"),
}


class Basis(NamedTuple):
    """How an event is known."""

    when: Moment
    source: str
    guessed: bool = False  # It may have been another container's.
    presumed: bool = False  # The evidence also fits something else.


def apply(ref: ProbeRef, event: Event, basis: Basis) -> bool:
    """Returns whether the verdict has changed from passing to not passing, or back."""
    node, pod, container, probe = ref
    old = probe.verdict
    move = MOVES.get((old.state, event))
    if move is None:
        return False
    new = replace(old, state=move.to)
    has_turned = new.passes != old.passes or move.announces == "failed"
    if move.announces:
        basis = basis._replace(when=basis.when.not_before(old.changed.at + 0.001))
        if not old.is_sure:  # If the last change was a wrong guess, this one only corrects it.
            basis = basis._replace(presumed=True)
        is_first_pass_of_instance = event is Event.PASSED and old.state is not ProbeState.FAILING
        if is_first_pass_of_instance and old.passed_by > container.changed.earliest:
            basis = basis._replace(presumed=True)  # It may have been announced already, as the last instance's.
        _ANNOUNCERS[move.announces](ref, basis)
        new = replace(new, is_first=False, passed_by=basis.when.latest if new.passes else old.passed_by)
    if has_turned:
        new = replace(new, changed=basis.when, is_sure=not (basis.guessed or basis.presumed))
    if old.state is ProbeState.RECHECKING and event is Event.PASSED:
        new = replace(new, rechecked_by=basis.when.latest)
    if event is Event.CONDEMNED:
        new = replace(new, condemned_at=basis.when.latest)
    _set(ref, new, basis.when.at)
    if new.passes and event is Event.PASSED and not move.announces:
        runs.add_success(ref, basis.when)
    elif move.announces == "passed" or event is Event.CONDEMNED:
        probe.run = None
    if has_turned and probe.kind != "liveness":
        pod_readiness.announce_change(node, pod, basis.when)
    return has_turned


def begin_instance(ref: ProbeRef, when: Moment = NEVER) -> None:
    """Gives the probe the verdict that the kubelet starts each container with."""
    state = ProbeState.PASSING if ref.probe.kind == "liveness" else ProbeState.WAITING
    old = ref.probe.verdict
    _set(ref, replace(old, state=state, changed=when, is_sure=True, was_passing=old.passes), when.at)
    if ref.probe.run:
        ref.probe.run.streak = 0


def forget(ref: ProbeRef, when: Moment) -> None:
    """The verdict may be about another instance of the container."""
    _set(ref, replace(ref.probe.verdict, state=ProbeState.UNKNOWN, changed=when, is_sure=True), when.at)


def take_baseline(ref: ProbeRef, event: Event) -> None:
    """Watching begins, with the state in which pod status shows the probe."""
    state = MOVES[ProbeState.UNKNOWN, event].to
    _set(ref, replace(ref.probe.verdict, state=state, is_first=state is ProbeState.WAITING), 0)


def confirm(ref: ProbeRef) -> None:
    """Another source agrees with a verdict that rested on a guess."""
    if not ref.probe.verdict.is_sure:
        ref.probe.verdict = replace(ref.probe.verdict, is_sure=True)


def announce_pass_of_stopped_instance(ref: ProbeRef, basis: Basis) -> None:
    """The container stopped before anything showed that the pass was its own. The present verdict stays."""
    _announce_passed(ref, basis)
    ref.probe.verdict = replace(ref.probe.verdict, passed_by=basis.when.latest)
    if ref.probe.run and ref.probe.run.last_failure.at < basis.when.at:
        ref.probe.run = None


def _set(ref: ProbeRef, verdict: Verdict, at: float) -> None:
    accrue(ref, at)
    ref.probe.verdict = verdict
    ref.node.touched.add(ref.pod.uid)


def _announce(ref: ProbeRef, kind: Literal["passed", "failed"], basis: Basis, **details: object) -> None:
    since = ref.probe.verdict.changed.at
    if kind == "passed":
        since = max(since, ref.container.changed.at)
    ref.emit_with_run(
        kind,
        basis.when.at,
        evidence=(basis.source,),
        duration_seconds=basis.when.at - since if 0 < since <= basis.when.at else None,
        time_error_seconds=basis.when.error,
        container_guessed=basis.guessed,
        presumed=basis.presumed,
        **details,
    )


def _announce_passed(ref: ProbeRef, basis: Basis) -> None:
    node, _, _, probe = ref
    if probe.run is None:
        _announce(ref, "passed", basis, routine=probe.verdict.is_first, failures=0, exact=node.log_is_live)
        return
    if not probe.run.crossed:
        urgent_tally_at(ref, basis.when.at).flakes += 1
    _announce(ref, "passed", basis, routine=probe.verdict.is_first)


def _announce_failed(ref: ProbeRef, basis: Basis) -> None:
    _, _, container, probe = ref
    run = probe.run or runs.begin(ref, basis.when.at, exact=False)
    run.crossed = True
    run.pauses = []
    failures = run.failures
    if probe.spec and not basis.presumed:
        failures = max(failures, probe.spec.threshold)
    exact = run.exact and failures == run.failures
    _announce(ref, "failed", basis, failures=failures, exact=exact, run_began_at=_streak_began_by(ref, basis))
    if probe.kind != "readiness":
        cause: Literal["liveness_probe", "startup_probe"] = "liveness_probe"
        if probe.kind == "startup":
            cause = "startup_probe"
        evidence = f"{probe.kind} probe failed {failures} times in a row ({basis.source})"
        was_alive = basis.when.width == 0 and (run.failure_class or "").startswith(("http_", "timeout"))
        # A call that was under way when the last instance stopped can give the verdict, and then nothing is killed.
        may_be_of_last_instance = basis.when.earliest <= container.stopped_at + runs.longest_call(ref)
        presumed = basis.presumed or may_be_of_last_instance
        remember(container.kills, Kill(basis.when, cause, evidence, run.episode_id, presumed, was_alive))


def _announce_never_ready(ref: ProbeRef, basis: Basis) -> None:
    at = basis.when.at
    error = basis.when.error
    if ref.probe.run is None:
        ref.emit("never_ready", at, failures=0, exact=False, evidence=(basis.source,), time_error_seconds=error)
        return
    ref.probe.run.crossed = True
    ref.emit_with_run("never_ready", at, time_error_seconds=error, run_began_at=_streak_began_by(ref, basis))


def _streak_began_by(ref: ProbeRef, basis: Basis) -> float | None:
    """Where the run has no text, the ledger may take that of an Event from this time on, which is of the same run."""
    probe = ref.probe
    if probe.spec is None or (probe.run and probe.run.message is not None):
        return None
    # The failures that reach the threshold are a period apart. Half a period before the first is after any success.
    return max(0, basis.when.at - (probe.spec.threshold - 0.5) * probe.spec.period)


_ANNOUNCERS = {"passed": _announce_passed, "failed": _announce_failed, "never_ready": _announce_never_ready}
