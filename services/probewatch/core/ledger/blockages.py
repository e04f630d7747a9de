"""Announces `blocked` and `unblocked`, by comparing what the sources say of a pod with what was last announced.

A sender reports a pod's blockage with each `found`. Events add what pod status leaves out: whether a volume or the
sandbox holds up a pod's setup, and whether a probe ends the lives of a container that loops.
"""

from probewatch.contracts.batches import Blockage, EventReport, Transition
from probewatch.contracts.faults import BLOCKED, KILLS
from probewatch.contracts.records import Details
from probewatch.contracts.states import Trouble
from probewatch.contracts.times import HOUR
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.pods import Announced, Blocking, EventKill, PodState, SetupEvent
from probewatch.core.problems.blockage import SETUP_FAILURE_LIFE

# The kubelet drops most Events of a pod that loops, so the last kill that has one may be this old.
OLDEST_KILL = HOUR
EXIT_CODES_OF_A_KILL = (0, 137, 143)  # It ended in good order, or by SIGKILL or SIGTERM.
_NEVER_READY = ("readiness_probe", "readiness_gate")  # Such a pod runs, so it is not announced as blocked.
_DETAILS = frozenset(Details.model_fields) | {"container", "probe"}


def found(ledger: Ledger, pod: PodState, transition: Transition) -> None:
    if not (pod.blocking or transition.blockage or transition.is_being_set_up or _error_that_keeps_it_unready(pod)):
        return
    blocking = pod.blocking = pod.blocking or Blocking()
    blocking.reported = transition.blockage.encode() if transition.blockage else None
    blocking.reported_at = transition.time
    blocking.is_being_set_up = transition.is_being_set_up
    if (hook := transition.blockage) and hook.reason == "hook_failing":  # Status shows it only until the back-off.
        blocking.probe_kill = EventKill(transition.time, hook.container, hook.reason, hook.message or "")
    _reconcile(ledger, transition.pod_uid, pod, transition.time)
    if not ledger.state.node:  # No `gone` ever comes for a pod without a node.
        pod.gone_at = None if transition.blockage else transition.time
    if not (blocking.reported or blocking.is_being_set_up or blocking.probe_kill or blocking.announced):
        pod.blocking = None


def end_unlisted(ledger: Ledger, listed_at: float) -> None:
    """Of the pods without a node, those that a new list has left out have got one, or have been deleted."""
    for uid, pod in ledger.state.pods.items():
        if pod.blocking and pod.blocking.reported and pod.blocking.reported_at < listed_at:
            found(ledger, pod, Transition(kind="found", time=listed_at, pod_uid=uid))


def setup_event(ledger: Ledger, pod: PodState, report: EventReport) -> None:
    if pod.ready or (pod.blocking is None and report.what == "pulling"):
        return  # A volume can also fail to be refreshed in a pod that runs.
    blocking = pod.blocking = pod.blocking or Blocking()
    reported = SetupEvent(report.what, report.message, report.first, report.last)
    earlier, later = sorted((blocking.setup or reported, reported), key=lambda each: each.last_at)
    # Each try can have an Event of its own, since the message has the sandbox's ID.
    if earlier.step == later.step and later.first_at - earlier.last_at < SETUP_FAILURE_LIFE:
        later.first_at = min(later.first_at, earlier.first_at)
    blocking.setup = later
    _reconcile(ledger, report.pod_uid, pod, later.last_at)


def probe_kill(ledger: Ledger, pod_uid: str, pod: PodState, kill: EventKill) -> None:
    blocking = pod.blocking = pod.blocking or Blocking()
    if blocking.probe_kill is None or kill.at >= blocking.probe_kill.at:
        blocking.probe_kill = kill
        _reconcile(ledger, pod_uid, pod, kill.at)


def review(ledger: Ledger, pod_uid: str | None, pod: PodState, at: float) -> None:
    """For when more has become known of the pod's probes."""
    if pod.blocking is None and _error_that_keeps_it_unready(pod):
        pod.blocking = Blocking()
    if pod.blocking and (pod.blocking.reported or pod.blocking.announced or _error_that_keeps_it_unready(pod)):
        _reconcile(ledger, pod_uid, pod, at)


def best_explanation(pod: PodState, at: float) -> Blockage | None:
    assert pod.blocking is not None
    blockage = _from_status_and_events(pod.blocking, at)
    if pod.has_departed:
        return blockage
    if blockage and blockage.reason in ("liveness_probe", "startup_probe"):  # A killed container's exit says little.
        blockage.message = _last_output(pod, blockage) or blockage.message
    waits_for_a_probe = (
        blockage.reason in ("stuck", "readiness_probe") if blockage else _is_unready_with_no_failure(pod)
    )
    if waits_for_a_probe and pod.status and (error := _error_that_keeps_it_unready(pod)):
        lasted = round(max(0, at - pod.status.changed_at), 3)
        place = {"container": error.container, "probe": error.probe}
        return Blockage(reason="probe_errored", message=error.message, duration_seconds=lasted, **place)
    return blockage


def _is_unready_with_no_failure(pod: PodState) -> bool:
    """Its readiness probe has been blamed only because time has passed."""
    status = pod.status
    if status is None or status.ready or (status.failure and status.failure.message):
        return False
    return any(each.reason == "readiness_probe" and each.ended_at is None for each in status.troubles)


def _last_output(pod: PodState, loop: Blockage) -> str | None:
    kills = (each for each in (pod.status.troubles if pod.status else ()) if each.kind in KILLS and each.message)
    of_a_kill = next(
        (each.message for each in kills if (each.container, each.probe) == (loop.container, loop.probe)), None
    )
    probe = pod.probes.get(f"{loop.container}/{loop.probe}")
    of_an_event = probe.event_message if probe else None
    is_the_kills_own = (of_a_kill or "").endswith("will be restarted")  # That is the Killing Event, and no output.
    return of_an_event if is_the_kills_own else of_a_kill or of_an_event


def _error_that_keeps_it_unready(pod: PodState) -> Trouble | None:
    """A probe that cannot run keeps its last result, and a readiness or a startup probe begins with a failure."""
    errors = (each for each in (pod.status.troubles if pod.status else ()) if each.kind == "errored")
    return next((each for each in errors if each.ended_at is None and each.probe in ("readiness", "startup")), None)


def _from_status_and_events(blocking: Blocking, at: float) -> Blockage | None:
    blockage = Blockage.model_validate_json(blocking.reported) if blocking.reported else None
    setup = blocking.setup
    kill = blocking.probe_kill
    if blocking.is_being_set_up and setup and (blockage is None or blockage.reason in ("volume", "sandbox", "stuck")):
        if setup.step == "pulling":
            is_stuck = blockage and blockage.reason == "stuck"
            return blockage.model_copy(update={"message": setup.message}) if blockage and is_stuck else None
        lasted = round(max(0, at - setup.first_at), 3) or None
        return Blockage(reason=setup.step, message=setup.message, evidence=("Event",), duration_seconds=lasted)
    if blockage and blockage.reason == "crash_loop" and kill and kill.cause == "hook_failing":
        is_recent = kill.at >= (blockage.life_began_at or at) - OLDEST_KILL
        if is_recent and kill.container in (None, blockage.container):
            blockage.reason = kill.cause
            blockage.message = kill.evidence
            blockage.presumed = False
    elif blockage and blockage.reason == "crash_loop" and blockage.presumed and kill:
        life_began_at = blockage.life_began_at or at
        is_of_last_life = kill.at >= life_began_at
        may_go_on = kill.at >= life_began_at - OLDEST_KILL and blockage.exit_code in EXIT_CODES_OF_A_KILL
        if kill.container == blockage.container and (is_of_last_life or may_go_on):
            blockage.reason = kill.cause
            blockage.probe = kill.cause.removesuffix("_probe")
            blockage.presumed = not is_of_last_life
            blockage.evidence = (f"Event: {kill.evidence}",)
    return blockage


def _reconcile(ledger: Ledger, pod_uid: str | None, pod: PodState, at: float) -> None:
    blocking = pod.blocking
    assert blocking is not None
    if pod.gone_at is not None and ledger.state.node:
        return
    before = blocking.announced
    at = max(at, blocking.reported_at)
    now = best_explanation(pod, at)
    if before and now and (before.reason, before.container) == (now.reason, now.container):
        ledger.set_message(pod_uid or "", BLOCKED.get(now.reason, ""), now.container, now.message)
        return
    if before and before.reason not in _NEVER_READY:
        lasted = round(max(0, at - before.since), 3)
        place = {"container": before.container, "probe": before.probe}
        ledger.announce("unblocked", at, pod_uid, cause=before.reason, duration_seconds=lasted, **place)
    blocking.announced = None
    if now is None:
        return
    blocking.announced = Announced(now.reason, now.container, now.probe, at - (now.duration_seconds or 0))
    announce(ledger, pod_uid, pod, now, at)


def announce(ledger: Ledger, pod_uid: str | None, pod: PodState, blockage: Blockage, at: float) -> None:
    details = blockage.model_dump(include=set(_DETAILS)) | {"cause": blockage.reason}
    probe = pod.probes.get(f"{blockage.container}/{blockage.probe}")
    if probe and probe.event_message and blockage.reason == "readiness_probe":
        details["message"] = probe.event_message
    if blockage.reason in _NEVER_READY:
        ledger.announce("never_ready", at, pod_uid, **details | {"exact": False})
    else:
        ledger.announce("blocked", at, pod_uid, **details)
