"""What a report of a pod's status means: the pod's life, and its containers'."""

from msgspec.structs import replace

from probewatch.core.node import claims, passes, restarts
from probewatch.core.node.context import Node, Subject, remember
from probewatch.core.node.state import Container, Kill, Pod
from probewatch.core.node.tallies import accrue, spoil
from probewatch.core.node.verdicts import holding_back, review_pod, start_container, stop_container
from probewatch.core.pods import ContainerView, PodView

WRONG_GUESS_SECONDS = 15.0
LONG_AGO = 10.0


def introduce(node: Node, view: PodView) -> Pod | None:
    """Learns the pod's spec, and nothing of its status."""
    watched_from_birth = node.sources.pods_listed_at is not None
    if view.finished and view.uid not in node.state.pods and view.created_at < node.sources.pods_seen_at - LONG_AGO:
        if watched_from_birth and node.sources.had_local_pods:
            return None  # the kubelet's Pods API has let it go, and the API server still has it
    pod = node.pod(view.uid, view.namespace, view.name, 0 if watched_from_birth else node.state.now)
    if pod is None or pod.gone_at is not None:
        return None
    if pod.view is None:  # of two pods with one name, the log's verdicts are about the one that status showed last
        node.state.uid_by_name[f"{view.namespace}/{view.name}"] = view.uid
    for status in view.containers:
        container = pod.containers.setdefault(status.name, Container(status.name))
        container.image = container.image or status.image
        for kind, spec in status.probes.items():
            probe = node.subject(pod, status.name, kind).probe
            probe.spec = spec
            if probe.passing is None:
                probe.passing = kind == "liveness"
    if pod.view is None and watched_from_birth:
        pod.view = replace(view, phase="Pending", conditions={}, containers=(), resize=None)
        pod.ready, pod.changed_at = False, min(view.created_at, node.state.now)
    return pod


def receive(node: Node, view: PodView, at: float, *, deleted: bool) -> None:
    pod = introduce(node, view)
    if pod is None:
        return
    pod.mentioned_at, pod.status_at, pod.mirror_lost_at = at, at, None
    node.touched.add(pod.uid)
    if pod.view is None:
        _take_baseline(node, pod, view, at)
    elif not view.undecided:
        _follow(node, pod, pod.view, view, at)
    if deleted and view.static and not view.finished:
        pod.mirror_lost_at = at  # the kubelet recreates the mirror of a static pod that lives on
    elif deleted:
        leave(node, pod, at)


def leave(node: Node, pod: Pod, at: float, time_error: float | None = None) -> None:
    for subject in node.subjects(pod):
        accrue(subject, at)
        if not node.sources.log_level:
            spoil(subject, at)
    pod.gone_at = at
    node.emit("gone", max(at, pod.changed_at + 0.001), pod, time_error_seconds=time_error)


def _take_baseline(node: Node, pod: Pod, view: PodView, at: float) -> None:
    pod.view, pod.terminating = view, view.deleted_at is not None
    unready_since = view.since("ContainersReady") or 0
    if len(view.containers) > 1:
        pod.loose_passes = []  # their owners may be among those that it shows ready
    for status in view.containers:
        container = pod.containers[status.name]
        container.id, container.restart_count = status.id, status.restart_count
        container.running = status.running if status.id else None
        container.changed_at = min(status.started_at or 0, at)
        for kind, probe in container.probes.items():
            probe.passing = {"startup": status.started, "readiness": status.ready}.get(kind, True)
            probe.has_passed = probe.ever_changed = probe.passing or unready_since > (status.started_at or at) + 1
    pod.marked_by_controller = _marked_by_controller(None, view)
    pod.ready = not (holding_back(pod) or pod.marked_by_controller)
    pod.changed_at = min(view.since("Ready") or at, at)
    state_pod(node, pod, at)


def state_pod(node: Node, pod: Pod, at: float, *, routine: bool = False) -> None:
    """Says how the pod is, which is no change. The ledger compares it with what it has been told."""
    reasons = holding_back(pod)
    node.emit(
        "found",
        at,
        pod,
        ready=pod.ready,
        cause=reasons[0][0] if reasons else "node_controller" if pod.marked_by_controller else None,
        evidence=tuple(sentence for _, sentence in reasons),
        duration_seconds=at - pod.changed_at,
        routine=routine,
    )


def _follow(node: Node, pod: Pod, before: PodView, view: PodView, at: float) -> None:
    if view.deleted_at is not None and not pod.terminating and not view.static:
        pod.terminating = True
        node.emit("terminating", _dated(view.deleted_at, at), pod)
    if view.resize != before.resize:
        node.emit("resize", at, pod, resize=view.resize)
    _note_reasons_to_restart(pod, before, view, at)
    for status in view.containers:
        _follow_container(node, pod, view, status, at)
    if view.finished:
        for subject in node.subjects(pod):
            accrue(subject, at)
    pod.marked_by_controller = not view.holds("Ready") and (
        pod.marked_by_controller or _marked_by_controller(before, view)
    )
    pod.view = view
    if all(status.running and status.id == pod.containers[status.name].id for status in view.containers):
        pod.sandbox_lost_at = None
    if view.containers and all(status.id == pod.containers[status.name].id for status in view.containers):
        pod.log_is_unclear, pod.loose_ids = False, []
    if node.status_is_current and all(_agrees(status, pod.containers[status.name]) for status in view.containers):
        pod.has_guessed_pass &= bool(pod.loose_passes)
    passes.resolve(node, pod)
    ready_since = view.since("Ready") if view.holds("Ready") != pod.ready else None
    review_pod(node, pod, _dated(ready_since if ready_since and ready_since > pod.changed_at else None, at))
    if view.finished and not before.finished and not pod.terminating:
        node.emit("finished", max(at, pod.changed_at + 0.001), pod, cause=view.phase.lower())


def _agrees(status: ContainerView, container: Container) -> bool:
    return (status.started, status.ready) == (container.started, container.ready)


def _dated(whole_second: float | None, received_at: float) -> float:
    return received_at if whole_second is None or received_at - whole_second < claims.PROMPT else whole_second


def _marked_by_controller(before: PodView | None, view: PodView) -> bool:
    """The node controller changes Ready alone. So, for a moment, does a readiness gate that opens."""
    gate_just_opened = bool(view.gates) and not (before and before.holds("Ready"))
    nothing_holds_it = view.holds("ContainersReady") and all(view.holds(gate) for gate in view.gates)
    return nothing_holds_it and not view.holds("Ready") and not gate_just_opened and not view.finished


def _note_reasons_to_restart(pod: Pod, before: PodView, view: PodView, at: float) -> None:
    earlier = {status.name: status for status in before.containers}
    new_address = before.ips and view.ips and before.ips != view.ips and not view.host_network
    for status in view.containers:
        old, container = earlier.get(status.name), pod.containers[status.name]
        if old is None or old.id is None:
            continue
        ended = status.previous_exit if status.id != old.id else status.exit
        when = min(at, (ended and ended.finished_at) or at)
        if status.image != old.image:
            remember(container.kills, Kill(when, "spec_changed", f"the image changed from {old.image}"))
        resized = status.restarting_resources != old.restarting_resources or before.resize is not None
        admitted = view.resize == "in_progress" or (view.resize is None and ended is not None)
        if resized and admitted and status.restarting_resources:
            remember(container.kills, Kill(when, "resize", "its resizePolicy requires a restart"))
        if new_address:
            remember(container.kills, Kill(when, "sandbox_changed", "the pod's address changed"))


def _follow_container(node: Node, pod: Pod, view: PodView, status: ContainerView, at: float) -> None:
    container = pod.containers[status.name]
    if status.id is None:
        return
    if status.id not in pod.dead_ids and status.id != container.id:
        _replace(node, pod, container, view, status, at)
    if status.id == container.id:
        container.id_is_guess, container.image = False, status.image
    if status.restart_count > container.restart_count:
        restarts.report(node, pod, container, view, status, at)
    container.restart_count = status.restart_count
    if status.id != container.id:
        return  # the log is ahead of this status
    if not status.running and container.running is not False:
        finished_at = _dated(status.exit.finished_at if status.exit else None, at)
        stop_container(node, pod, container, finished_at, slack=restarts.ROUNDING)
        review_pod(node, pod, finished_at)
    if container.running:
        for kind in ("startup", "readiness"):
            if kind in container.probes:
                claims.receive(Subject(node, pod, container, container.probes[kind]), view, status, at)


def _replace(node: Node, pod: Pod, container: Container, view: PodView, status: ContainerView, at: float) -> None:
    started_at = status.started_at or at
    already_followed = container.id is None or (container.id_is_guess and started_at <= container.changed_at)
    if container.running and already_followed:
        container.id = status.id
        return
    if container.running:
        finished_at = (status.previous_exit and status.previous_exit.finished_at) or started_at
        stop_container(node, pod, container, finished_at, slack=max(1, started_at - finished_at))
        if not view.holds("Ready") or (view.since("Ready") or at) >= finished_at:
            review_pod(node, pod, finished_at, 1)
    start_container(node, pod, container, started_at, status.id)


def review(node: Node, pod: Pod) -> None:
    """Takes back a start that was read into the log and that status never confirmed."""
    if pod.view is None or not node.status_is_current:
        return
    for status in pod.view.containers:
        container = pod.containers[status.name]
        waited = node.state.now - max(container.changed_at, node.sources.pods_settle_at)
        if container.id_is_guess and not status.running and waited > WRONG_GUESS_SECONDS:
            stop_container(node, pod, container, node.state.now)
            container.id, container.id_is_guess, container.logged_starts = status.id, False, []
            review_pod(node, pod, node.state.now)
