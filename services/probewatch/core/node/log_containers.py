"""Containers dying and starting, as the log shows them at `--v=2`: by ID alone."""

from probewatch.core.node import passes
from probewatch.core.node.context import Node, remember
from probewatch.core.node.coverage import FLICKER_SECONDS
from probewatch.core.node.state import Pod
from probewatch.core.node.verdicts import review_pod, start_container, stop_container

SAME_RELIST = 0.05


def died(node: Node, pod: Pod, container_id: str, at: float) -> None:
    container = next((c for c in pod.containers.values() if c.id == container_id), None)
    if container is None:
        known = container_id in pod.dead_ids or any(c.running is False for c in pod.containers.values())
        pod.log_is_unclear |= container_id in pod.loose_ids or not (known or _repeats_history(node, at))
        return
    container.death_logged_at = at
    if container.running:
        killed = any(kill.at > container.changed_at for kill in container.kills)
        stop_container(node, pod, container, at)
        if killed:  # the kubelet may have replaced it within one sync, which never touches Ready
            pod.review_at = at
        else:
            review_pod(node, pod, at)


def started(node: Node, pod: Pod, container_id: str, at: float) -> None:
    if container_id in pod.dead_ids or any(c.id == container_id for c in pod.containers.values()):
        return
    dead = [c for c in pod.containers.values() if c.running is False]
    waiting = any(c.running is None for c in pod.containers.values())
    if _repeats_history(node, at) or pod.sandbox_lost_at is not None or waiting or not dead:
        pod.log_is_unclear |= bool(dead) or waiting
        pod.has_guessed_pass |= bool(dead)
        return
    remember(pod.loose_ids, container_id)
    if len(pod.loose_ids) < len(dead):
        return
    for container in dead:
        start_container(node, pod, container, at, container_id if len(dead) == 1 else None)
        container.id_is_guess = True
        remember(container.logged_starts, at)
    pod.loose_ids = []
    died_at = pod.review_at
    if died_at is not None and not all(container.ready for container in dead):
        review_pod(node, pod, died_at)
    passes.resolve(node, pod)
    review_pod(node, pod, at)


def review(node: Node, pod: Pod) -> None:
    if pod.review_at is not None and node.state.now - pod.review_at > SAME_RELIST:
        review_pod(node, pod, pod.review_at)


def _repeats_history(node: Node, at: float) -> bool:
    """A restarted kubelet logs its sandboxes and old deaths again."""
    return at - node.sources.restart_noted_at < FLICKER_SECONDS
