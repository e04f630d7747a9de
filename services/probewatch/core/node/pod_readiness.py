"""The pod's Ready condition, worked out from its containers as the kubelet does, and announced when it changes."""

from typing import NamedTuple

from probewatch.contracts.vocabulary import UnreadyCause
from probewatch.core.node import blockages
from probewatch.core.node.context import Node
from probewatch.core.node.moments import Moment
from probewatch.core.node.state import Pod, Run
from probewatch.core.problems.blockage import is_being_set_up


class Obstacle(NamedTuple):
    cause: UnreadyCause
    sentence: str


_NODE_CONTROLLER = Obstacle("node_controller", "the node controller marked the pod unready; no probe did")


def obstacles(pod: Pod) -> list[Obstacle]:
    """Why the kubelet does not have the pod ready. The list is empty if it does."""
    if pod.view is None:
        return [Obstacle("unknown", "the pod's spec is not known")]
    if pod.view.finished:
        return [Obstacle("finished", f"the pod has finished ({pod.view.phase})")]
    if done := pod.view.finished_step:
        return [Obstacle("finished", f"container {done.name} has done its work")]
    found = []
    for name, container in pod.containers.items():
        if not container.running:
            found.append(Obstacle("container_stopped", f"container {name} is not running"))
        elif not container.started:
            found.append(Obstacle("startup_probe", f"container {name} has not passed its startup probe"))
        elif not container.ready:
            found.append(Obstacle("readiness_probe", f"container {name} is not passing its readiness probe"))
    for gate in pod.view.gates:
        if not pod.view.holds(gate):
            found.append(Obstacle("readiness_gate", f"readiness gate {gate} is not true"))
    return found


def announce_change(node: Node, pod: Pod, when: Moment) -> None:
    """Does nothing if the condition is as it was last announced."""
    pod.killed_at = None
    if pod.ready is None or pod.gone_at is not None:
        return
    found = _obstacles_in_the_api(pod)
    is_ready = not found
    if pod.ready == is_ready:
        return
    when = when.not_before(pod.changed_at + 0.001)
    timing = {"duration_seconds": when.at - pod.changed_at if pod.changed_at else None}
    timing["time_error_seconds"] = when.error
    pod.ready = is_ready
    pod.changed_at = when.at
    if is_ready:
        node.emit("pod_ready", when.at, pod, **timing)
        return
    run = _run_that_made_it_unready(node, pod)
    node.emit(
        "pod_unready",
        when.at,
        pod,
        cause=found[0].cause,
        evidence=tuple(obstacle.sentence for obstacle in found),
        episode_id=run.episode_id if run else None,
        message=run.message if run else None,
        failures=run.failures if run else None,
        exact=run.exact if run else True,
        **timing,
    )


def take_baseline(node: Node, pod: Pod, since: float, at: float) -> None:
    """The pod was there before watching began, so its condition is no change."""
    pod.ready = not _obstacles_in_the_api(pod)
    pod.changed_at = since
    restate(node, pod, at, routine=False)


def restate(node: Node, pod: Pod, at: float, *, routine: bool) -> None:
    """Says how the pod is. The ledger compares that with what it has been told."""
    assert pod.view is not None
    found = _obstacles_in_the_api(pod)
    blockage = blockages.find(node, pod)
    pod.reported_blockage = blockages.summed_up(pod, blockage)
    if blockage and not routine and blockage.duration_seconds is None:  # It began before watching did.
        since = min(blockage.life_began_at or at, at if pod.ready else pod.changed_at)
        blockage.duration_seconds = round(max(0, at - since), 3)
    starts = [reported.started_at for reported in pod.view.containers if reported.started_at]
    node.emit(
        "found",
        at,
        pod,
        ready=pod.ready,
        cause=found[0].cause if found else None,
        evidence=tuple(obstacle.sentence for obstacle in found),
        duration_seconds=at - pod.changed_at,
        routine=routine,
        running_seconds=at - max(starts) if starts else None,
        probed=any("readiness" in reported.probes for reported in pod.view.containers),
        blockage=blockage,
        is_being_set_up=is_being_set_up(pod.view),
    )


def restate_if_blockage_changed(node: Node, pod: Pod, at: float) -> None:
    if pod.view and pod.status_at and pod.ready is not None and pod.gone_at is None:
        if blockages.summed_up(pod, blockages.find(node, pod)) != pod.reported_blockage:
            restate(node, pod, at, routine=True)


def _obstacles_in_the_api(pod: Pod) -> list[Obstacle]:
    found = obstacles(pod)
    if not found and pod.marked_by_controller:
        return [_NODE_CONTROLLER]
    return found


def _run_that_made_it_unready(node: Node, pod: Pod) -> Run | None:
    for ref in node.probes_of(pod, "readiness"):
        if not ref.probe.verdict.passes and ref.probe.run and ref.probe.run.crossed:
            return ref.probe.run
    return None
