"""What keeps a pod from running, or from ever being ready, by all that the node knows of it."""

from msgspec.structs import replace

from probewatch.contracts.batches import Blockage
from probewatch.core.node import restarts
from probewatch.core.node.context import Node
from probewatch.core.node.state import Pod, ProbeState
from probewatch.core.pods import PodView
from probewatch.core.problems.blockage import (
    FIRST_MINUTE,
    SETUP_FAILURE_LIFE,
    STABLE_LIFE,
    blockage_of,
    is_being_set_up,
)
from probewatch.core.problems.stuck import stuck_terminating, stuck_unready


def find(node: Node, pod: Pod) -> Blockage | None:
    view = pod.view
    status = node.sources.status
    if view is None:
        return None
    # Time must not end a loop while status cannot show the next crash.
    now = node.state.now if status.live else status.seen_at
    if pod.terminating:
        return stuck_terminating(view, now)
    view = _with_removed_exits(pod, view)
    found = blockage_of(view, now, lambda each: restarts.cause_of_last_exit(node, pod.containers[each.name], each))
    if found or pod.ready or view.finished:
        return found
    failure = pod.setup_failure
    if failure and is_being_set_up(view) and node.state.now - failure.at < SETUP_FAILURE_LIFE:
        return Blockage(reason=failure.reason, message=failure.message)
    return _never_passed(node, pod, view, now) or _gate_never_opened(view, now) or _stuck(pod, view, now)


def _stuck(pod: Pod, view: PodView, now: float) -> Blockage | None:
    probes = (each.probes.get("readiness") for each in pod.containers.values() if each.running)
    has_a_verdict = any(each and each.verdict.state in (ProbeState.FAILING, ProbeState.NEVER_READY) for each in probes)
    # The node controller's mark and a gate that has closed again are reasons too.
    if has_a_verdict or view.holds("ContainersReady") or pod.ready is None:
        return None
    return stuck_unready(view, pod.changed_at, now)


def _with_removed_exits(pod: Pod, view: PodView) -> PodView:
    """The kubelet can remove an instance that has ended, and status then has no last exit. That ends no loop."""
    for index, reported in enumerate(view.containers):
        known = pod.containers[reported.name].last_known_exit
        if not (known and reported.running and reported.previous_exit is None):
            continue
        # The last life is not known, so it counts as all the time since the known one began. Nor is its end known, so
        # a long one is not put down to a leak of memory.
        if (reported.started_at or 0) - (known.started_at or 0) < STABLE_LIFE:
            filled_in = replace(reported, previous_exit=replace(known, finished_at=reported.started_at))
            view = replace(view, containers=(*view.containers[:index], filled_in, *view.containers[index + 1 :]))
    return view


def _never_passed(node: Node, pod: Pod, view: PodView, now: float) -> Blockage | None:
    """Where failures are counted, the probe itself announces `never_ready`. From status, only time can show it."""
    if node.sources.has_counted:
        return None
    for reported in view.containers:
        spec = reported.probes.get("readiness")
        probe = pod.containers[reported.name].probes.get("readiness")
        if spec and probe and probe.verdict.state is ProbeState.WAITING and reported.started and not reported.ready:
            running = now - (reported.started_at or now)
            startup = pod.containers[reported.name].probes.get("startup")
            probed_for = min(running - spec.initial_delay, now - startup.verdict.changed.latest if startup else running)
            if running >= FIRST_MINUTE and probed_for >= spec.threshold * (spec.period + spec.timeout):
                return Blockage(
                    reason="readiness_probe",
                    container=reported.name,
                    probe="readiness",
                    running_seconds=round(running, 3),
                    restart_count=reported.restart_count,
                    evidence=(f"container {reported.name} has not been ready since it started",),
                    **reported.settings(),
                )
    return None


def _gate_never_opened(view: PodView, now: float) -> Blockage | None:
    containers_ready_at = view.since("ContainersReady")
    if not (view.gates and view.holds("ContainersReady") and containers_ready_at):
        return None
    closed = [gate for gate in view.gates if not view.holds(gate)]
    has_been_ready = (view.since("Ready") or 0) > containers_ready_at
    if closed and not has_been_ready and now - containers_ready_at >= FIRST_MINUTE:
        return Blockage(reason="readiness_gate", evidence=(f"readiness gate {closed[0]} is not true",))
    return None


def summed_up(pod: Pod, blockage: Blockage | None) -> str:
    """It changes when the ledger should hear of the pod again."""
    annotations = pod.view.annotations if pod.view else None
    return _condition_of(pod, blockage) + (f" {annotations}" if annotations else "")


def _condition_of(pod: Pod, blockage: Blockage | None) -> str:
    """Each crash of a loop can bring new evidence."""
    if blockage and blockage.reason == "stuck":
        return f"stuck {blockage.container} {blockage.message} {pod.view and is_being_set_up(pod.view)}"
    if blockage:
        return f"{blockage.reason} {blockage.container} {blockage.presumed} {blockage.life_began_at}"
    if pod.view and pod.view.finished_step and not pod.view.finished:  # The log shows a death before its exit code.
        return "done"
    if pod.view and is_being_set_up(pod.view):
        return "being set up"
    if pod.marked_by_controller:  # The pod may stay unready when the mark goes, and then for another cause.
        return "marked"
    if not pod.ready and any(each.running and not each.started for each in pod.containers.values()):
        return "starting"
    return ""
