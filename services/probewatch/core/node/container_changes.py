"""Works out from the log and from pod status when containers stop and start.

At `--v=2` the log shows both at once, but by an ID alone, which may also be a sandbox's or an init container's. Where
such a line cannot be placed, the pod is in doubt until status confirms it.
"""

from probewatch.core.node import attribution, containers, pod_readiness, restarts, source_health
from probewatch.core.node.context import Node, remember
from probewatch.core.node.evidence.status import undated
from probewatch.core.node.moments import Moment
from probewatch.core.node.reconcile import lines as reconcile_lines
from probewatch.core.node.reconcile import waiting as reconcile_waiting
from probewatch.core.node.state import Container, Life, Pod
from probewatch.core.node.timing import FLICKER, LOG_DELAY, STATUS_LAG
from probewatch.core.pods import RESTARTING_ALL, ContainerView, PodView

SAME_RELIST = 0.05  # The kubelet logs within this time all that it finds in one look at the runtime.


def death_logged(node: Node, pod: Pod, container_id: str, at: float) -> None:
    container = _container_with_id(pod, container_id) or _only_unnamed_that_can_be(pod, container_id)
    if container is None:
        if container_id not in pod.dead_ids and not _may_repeat_history(node, at):
            source_health.doubt_log_about(node, pod)
        attribution.forget_start(pod, container_id)
        return
    container.id = container_id
    container.death_logged_at = at
    if not container.running:
        return
    was_killed = _was_killed(container)
    _stop(node, pod, container, Moment.exactly(at))
    if was_killed:  # The kubelet may replace it within one sync, and Ready then never changes.
        pod.killed_at = at
    else:
        pod_readiness.announce_change(node, pod, Moment.exactly(at))


def start_logged(node: Node, pod: Pod, container_id: str, at: float) -> None:
    if container_id in pod.dead_ids or _container_with_id(pod, container_id):
        return
    stopped = [each for each in pod.containers.values() if each.life is Life.STOPPED and each.changed.earliest <= at]
    is_starting = any(each.life is Life.NOT_STARTED for each in pod.containers.values())
    if _may_repeat_history(node, at):
        if stopped or is_starting:
            source_health.doubt_log_about(node, pod)
    elif is_starting:
        pod.unnamed_start_at = at
        if stopped:
            source_health.doubt_log_about(node, pod)
    elif pod.sandbox_lost or not stopped or not node.log_shows_all_of(pod):
        source_health.doubt_log_about(node, pod)
    else:
        attribution.add_start(pod, container_id, at, stopped)
        reconcile_lines.settle_lines(node, pod)


def _container_with_id(pod: Pod, container_id: str) -> Container | None:
    return next((container for container in pod.containers.values() if container.id == container_id), None)


def _only_unnamed_that_can_be(pod: Pod, container_id: str) -> Container | None:
    """Containers that started together have no IDs yet. One that the kubelet has just killed is the one that died."""
    if container_id in pod.dead_ids:
        return None
    killed = [each for each in pod.containers.values() if each.running and each.id is None and _was_killed(each)]
    return killed[0] if len(killed) == 1 else None


def _was_killed(container: Container) -> bool:
    return any(kill.when.at > container.changed.at for kill in container.kills)


def _may_repeat_history(node: Node, at: float) -> bool:
    """A restarted kubelet logs its sandboxes and old deaths again."""
    return -1 < at - node.sources.kubelet.restarted_at < FLICKER


def _stop(node: Node, pod: Pod, container: Container, when: Moment, *, unseen_restarts: bool = False) -> None:
    for ref in node.probes_of(pod):
        if ref.container is container:
            reconcile_waiting.before_container_stops(ref, when, may_be_a_later_instance=unseen_restarts)
    containers.stop(node, pod, container, when)


def status_arrived(node: Node, pod: Pod, view: PodView, status: ContainerView, at: float) -> bool:
    """Returns whether this status is about the instance that runs now."""
    container = pod.containers[status.name]
    if status.id is None:
        if status.waiting == RESTARTING_ALL and container.running and container.is_in_status:
            _stop_as_in_status(node, pod, container, undated(node, container, at))
        return False
    if status.id not in pod.dead_ids and status.id != container.id:
        _follow_new_instance(node, pod, container, view, status, at)
    if status.id == container.id:
        container.is_in_status = True
        container.image = status.image
    if status.restart_count > container.restart_count:
        restarts.report(node, pod, container, view, status, at)
    container.restart_count = status.restart_count
    if status.id != container.id:
        return False  # The log is ahead of this status.
    if not status.running and container.life is not Life.STOPPED:
        when = undated(node, container, at)
        if status.exit and status.exit.finished_at:
            when = Moment.in_second(status.exit.finished_at, at)
        _stop_as_in_status(node, pod, container, when)
    return container.running


def _stop_as_in_status(node: Node, pod: Pod, container: Container, when: Moment) -> None:
    _note_that_status_was_first(node, pod, when)
    _stop(node, pod, container, when)
    pod_readiness.announce_change(node, pod, when)


def _note_that_status_was_first(node: Node, pod: Pod, when: Moment) -> None:
    """The kubelet logs a container's start or death before it updates the status."""
    pod.log_overtaken_at = max(pod.log_overtaken_at, when.earliest)
    if node.log_shows_all_of(pod) and not pod.terminating:
        source_health.log_lacks_container_line(node)
        source_health.doubt_log_about(node, pod)
    elif node.log_is_live and node.state.now - when.latest > LOG_DELAY:
        source_health.doubt_log_about(node, pod)  # Its lines since then were taken to be about the old instance.


def _follow_new_instance(
    node: Node, pod: Pod, container: Container, view: PodView, status: ContainerView, at: float
) -> None:
    assert status.id is not None
    started = Moment.in_second(status.started_at, at) if status.started_at else undated(node, container, at)
    if container.running and not container.is_in_status and started.earliest <= container.changed.latest:
        container.id = status.id  # It is the instance that the log or a probe has already shown.
        if container.changed.width > started.width:
            container.changed = started
        return
    if container.life is Life.STOPPED and started.latest < container.changed.earliest:
        remember(pod.dead_ids, status.id)  # The log has already shown a later instance end.
        return
    if container.running:
        ended = status.previous_exit and status.previous_exit.finished_at
        stopped = Moment.in_second(ended, at) if ended else undated(node, container, started.latest)
        _note_that_status_was_first(node, pod, stopped)
        _stop(node, pod, container, stopped, unseen_restarts=status.restart_count > container.restart_count + 1)
        if not view.holds("Ready") or (view.since("Ready") or at) >= stopped.earliest:
            pod_readiness.announce_change(node, pod, stopped)
    containers.start(node, pod, container, started, status.id)


def review(node: Node, pod: Pod) -> None:
    if pod.killed_at is not None and node.state.now - pod.killed_at > SAME_RELIST:
        pod_readiness.announce_change(node, pod, Moment.exactly(pod.killed_at))
    status = node.sources.status
    for reported in pod.view.containers if pod.view else ():
        container = pod.containers[reported.name]
        if container.is_in_status or not node.status_is_current:
            continue
        if status.seen_at - STATUS_LAG < max(container.changed.latest, status.settles_at):
            continue
        # Status has had its time, and has not shown the instance that the log seemed to show.
        now = Moment.between(container.changed.earliest, node.state.now, node.state.now)
        if reported.running and reported.id not in pod.dead_ids:
            containers.start(node, pod, container, now, reported.id)
        elif not reported.running:
            container.id = None
            containers.stop(node, pod, container, now)
            container.id = reported.id
            container.is_in_status = True
            container.logged_starts = []
        pod_readiness.announce_change(node, pod, now)
