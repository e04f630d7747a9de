"""Finds in a pod's status what keeps its containers from being created, or from staying alive.

A loop is recognised from the lives of a container's instances, and not from the word CrashLoopBackOff. Status shows
that word only while the kubelet waits, so the problem would end at each new start.
"""

from collections.abc import Callable
from typing import NamedTuple

from probewatch.contracts.batches import Blockage
from probewatch.contracts.vocabulary import RestartCause
from probewatch.core.pods import RESTARTING_ALL, ContainerView, Exit, PodView

FIRST_MINUTE = 60.0  # No start is a problem before this, unless Kubernetes names an error.
SETUP_FAILURE_LIFE = 300.0  # The kubelet logs one that lasts at least every 2 minutes and a few seconds.
STABLE_LIFE = 600.0  # After a life this long, the kubelet itself forgets a container's back-off.
STABLE_LIFE_WITH_A_LEAK = 3600.0  # Memory that leaks can take far longer to run out, and does so again.
LIVES_TO_RECOVER = 2  # A loop has ended when an instance has lived this many times as long as the last one.

_WAITING: dict[str, str] = {
    "ErrImagePull": "image_pull",
    "ImagePullBackOff": "image_pull",
    "ErrImageNeverPull": "image_pull",
    "InvalidImageName": "image_pull",
    "ImageInspectError": "image_pull",
    "RegistryUnavailable": "image_pull",
    "SignatureValidationFailed": "image_pull",
    "CreateContainerConfigError": "config_error",
    "CreateContainerError": "config_error",
    "PostStartHookError": "hook_failing",
}
# The kubelet makes such an exit up for a container that went with its node or its runtime.
_LOST = ("ContainerStatusUnknown", "Unknown")
_INTENDED: tuple[RestartCause, ...] = ("resize", "spec_changed", "sandbox_changed")


class ExitCause(NamedTuple):
    cause: RestartCause
    is_sure: bool


def blockage_of(view: PodView, now: float, cause_of: Callable[[ContainerView], ExitCause]) -> Blockage | None:
    """`cause_of` says why a container's last instance ended."""
    if view.finished or view.deleted_at is not None:
        return None
    for container in (*view.init_containers, *view.containers):
        if reason := _WAITING.get(container.waiting or ""):
            message = container.waiting_message or container.waiting
            return Blockage(reason=reason, container=container.name, image=container.image, message=message)
    if (view.workload or "").startswith(("Job/", "CronJob/")):
        return None  # Its containers may retry, and its Job says when that has failed for good.
    for container in view.init_containers:
        if ended := _exit_in_a_loop(view, container, now):
            return _loop("init_failing", container, ended)
    for container in view.containers:
        if (ended := _exit_in_a_loop(view, container, now)) and (loop := _name_loop(container, ended, cause_of)):
            return loop
    return None


def is_being_set_up(view: PodView) -> bool:
    """The kubelet has yet to mount the pod's volumes and to create its sandbox. Status does not say which."""
    if view.finished or view.deleted_at is not None or view.holds("PodReadyToStartContainers"):
        return False
    if view.phase != "Pending":  # A pod that has run stays Running while its sandbox cannot be made again.
        return "PodReadyToStartContainers" in view.conditions and not any(each.running for each in view.containers)
    if view.host_network:  # Such a pod has its address from the start.
        return not any(each.id for each in (*view.init_containers, *view.containers))
    return not view.ips


def _exit_in_a_loop(view: PodView, container: ContainerView, now: float) -> Exit | None:
    """The container's last exit, if that is at least its second within a short time, and it has not recovered."""
    ended = container.previous_exit if container.running else container.exit or container.previous_exit
    exits = container.restart_count + (0 if container.running else 1)
    if ended is None or exits < 2 or ended.reason in _LOST:
        return None
    if ended.code == 0 and view.restart_policy != "Always" and not (container.sidecar or container.running):
        return None  # It has done its work, and is not started again.
    lived = ended.finished_at - ended.started_at if ended.finished_at and ended.started_at else 0
    stable_life = STABLE_LIFE_WITH_A_LEAK if ended.reason == "OOMKilled" else STABLE_LIFE
    if lived >= stable_life:
        return None
    if container.running:
        recovers_after = min(max(FIRST_MINUTE, LIVES_TO_RECOVER * lived), stable_life)
        if now - (container.started_at or 0) >= recovers_after:
            return None
    return ended


def _name_loop(
    container: ContainerView, ended: Exit, cause_of: Callable[[ContainerView], ExitCause]
) -> Blockage | None:
    if ended.reason == "OOMKilled":
        return _loop("oom_loop", container, ended)
    cause, is_sure = cause_of(container)
    if cause in _INTENDED or (cause == "startup_probe" and container.running and container.started):
        return None
    if cause == "liveness_probe" or cause == "startup_probe":
        loop = _loop(cause, container, ended)
        loop.probe = cause.removesuffix("_probe")
        loop.presumed = not is_sure
        return loop
    loop = _loop("crash_loop", container, ended)
    loop.presumed = not is_sure and bool(container.probes.keys() & {"liveness", "startup"})
    return loop


def _loop(reason: str, container: ContainerView, ended: Exit) -> Blockage:
    message = f"exit code {ended.code} ({ended.reason or 'no reason given'})"
    if ended.reason == RESTARTING_ALL:  # The kubelet makes that one's exit code up.
        message = "a restart rule restarts all of the pod's containers"
    return Blockage(
        reason=reason,
        container=container.name,
        image=container.image,
        message=f"{message}: {ended.message}" if ended.message else message,
        exit_code=None if ended.reason == RESTARTING_ALL else ended.code,
        restart_count=container.restart_count,
        life_began_at=ended.started_at,
        **container.settings(),
    )
