"""Takes each report of pod status to the pieces that it concerns, and follows the pod's own life.

Without the log, a report waits for the next scrape. A restarted kubelet reports false changes, and only the counters
show in time that it has restarted.
"""

import math

from msgspec.structs import replace

from probewatch.core import observations as seen
from probewatch.core.node import (
    attribution,
    container_changes,
    containers,
    kubelet_restarts,
    pod_readiness,
    source_health,
)
from probewatch.core.node.context import Node, remember
from probewatch.core.node.evidence import status as evidence
from probewatch.core.node.moments import Moment
from probewatch.core.node.reconcile import lines as reconcile_lines
from probewatch.core.node.reconcile import status as reconcile_status
from probewatch.core.node.state import Container, HeldStatus, Kill, Pod, ProbeState
from probewatch.core.node.tallies import accrue, mark_inexact
from probewatch.core.node.timing import FLICKER, LOG_DELAY, STATUS_LAG
from probewatch.core.pods import ContainerView, PodView

MAX_HELD = 2000
LONG_AGO = 10.0


def listed(node: Node, listing: seen.PodsListed) -> None:
    status = node.sources.status
    at = listing.at
    release_held(node)
    is_first = status.listed_at is None
    last_seen_at = status.seen_at
    source_health.pods_listed(node, listing)
    listed_uids = {view.uid for view in listing.pods}
    for pod in node.state.pods.values():
        # Such a pod is from a later report, which is still to be applied.
        is_just_introduced = not pod.status_at and pod.mentioned_at >= (status.listed_at or 0)
        if pod.view and pod.gone_at is None and pod.uid not in listed_uids and not is_just_introduced:
            if pod.view.static and not pod.terminating:
                pod.mirror_lost_at = pod.mirror_lost_at or at
            else:
                leave(node, pod, Moment.between(last_seen_at, at, at))
    for view in listing.pods:
        if is_first:
            _apply(node, view, at, deleted=False)
        else:
            receive(node, view, at, deleted=False)
    if is_first:
        node.emit("listed", at)
    status.listed_at = at


def receive(node: Node, view: PodView, at: float, *, deleted: bool) -> None:
    if node.log_is_live or node.sources.status.local or view.uid not in node.state.pods:
        release_held(node)
        _apply(node, view, at, deleted=deleted)
        return
    node.state.held.append(HeldStatus(at, view, deleted))
    if len(node.state.held) > MAX_HELD:
        release_held(node)


def release_held(node: Node, until: float = math.inf) -> None:
    held = node.state.held
    sources = node.sources
    if not held:
        return
    # With no other source, only the reports themselves can betray a restart. Those after a known one, or after an API
    # outage, look like one too.
    quiet_from = max(sources.kubelet.restart_noted_at + 2 * FLICKER, sources.status.settles_at + 1)
    if not (sources.counters.live or node.log_is_live) and held[0].received_at >= quiet_from:
        if evidence.shows_kubelet_restart(node.state.pods, held):
            kubelet_restarts.note(node, held[0].received_at, "pod status changed as it does only after a restart")
    node.state.held = [update for update in held if update.received_at > until]
    for update in held:
        if update.received_at <= until:
            _apply(node, update.view, update.received_at, deleted=update.deleted)


def introduce(node: Node, view: PodView) -> Pod | None:
    """Learns the pod's spec, afresh each time, and nothing of its status."""
    status = node.sources.status
    is_watched_from_birth = status.listed_at is not None
    if view.finished and view.uid not in node.state.pods and view.created_at < status.seen_at - LONG_AGO:
        if is_watched_from_birth and status.was_local:
            return None  # The kubelet's Pods API has let it go, and the API server still has it.
    pod = node.pod(view.uid, view.namespace, view.name, 0 if is_watched_from_birth else node.state.now)
    if pod is None or pod.gone_at is not None:
        return None
    if pod.view is None:  # Of two pods with one name, the log's verdicts are about the one that status showed last.
        node.state.uid_by_name[f"{view.namespace}/{view.name}"] = view.uid
    for reported in view.containers:
        containers.learn_spec(node, pod, reported, is_new=pod.view is None)
    if pod.view is None and is_watched_from_birth:
        pod.view = replace(view, phase="Pending", conditions={}, containers=(), resize=None)
        pod.ready = False
        pod.changed_at = min(view.created_at, node.state.now)
    return pod


def leave(node: Node, pod: Pod, when: Moment) -> None:
    for ref in node.probes_of(pod):
        accrue(ref, when.at)
        if not node.log_counts_failures:
            mark_inexact(ref, when.at)
    pod.gone_at = when.at
    node.emit("gone", max(when.at, pod.changed_at + 0.001), pod, time_error_seconds=when.error)


def _apply(node: Node, view: PodView, at: float, *, deleted: bool) -> None:
    pod = introduce(node, view)
    if pod is None:
        return
    if (refused_since := node.sources.counters.refused_since) is not None:
        # A kubelet that was not listening has reported, so it has probably just started.
        if node.sources.kubelet.restarted_at < refused_since - LOG_DELAY and at > node.sources.status.flicker.at:
            kubelet_restarts.suspect(node, refused_since)
    pod.mentioned_at = at
    pod.status_at = at
    pod.mirror_lost_at = None
    node.touched.add(pod.uid)
    if pod.view is None:
        _take_baseline(node, pod, view, at)
    elif not view.undecided:
        _follow(node, pod, pod.view, view, at)
        if not deleted:
            pod_readiness.restate_if_blockage_changed(node, pod, at)
    if deleted and view.static and not view.finished:
        pod.mirror_lost_at = at  # The kubelet recreates the mirror of a static pod that lives on.
    elif deleted:
        leave(node, pod, Moment.exactly(at))


def _take_baseline(node: Node, pod: Pod, view: PodView, at: float) -> None:
    pod.view = view
    pod.terminating = view.deleted_at is not None
    pod.unattributed = []
    for reported in view.containers:
        containers.take_baseline(node, pod, view, reported, at)
    pod.marked_by_controller = _is_marked_by_controller(None, view)
    pod_readiness.take_baseline(node, pod, min(view.since("Ready") or at, at), at)


def _follow(node: Node, pod: Pod, before: PodView, view: PodView, at: float) -> None:
    if view.deleted_at is not None and not pod.terminating and not view.static:
        pod.terminating = True
        node.emit("terminating", Moment.in_second(view.deleted_at, at).at, pod)
    if view.resize != before.resize:
        node.emit("resize", at, pod, resize=view.resize)
    _note_reasons_to_restart(pod, before, view, at)
    for reported in before.containers:
        containers.remember_exit(pod.containers[reported.name], reported)
    for reported in view.containers:
        if container_changes.status_arrived(node, pod, view, reported, at):
            _weigh_claims(node, pod, before, view, reported, at)
    if view.finished:
        for ref in node.probes_of(pod):
            accrue(ref, at)
    if view.holds("Ready"):
        pod.marked_by_controller = False
    elif _is_marked_by_controller(before, view):
        pod.marked_by_controller = True
    pod.view = view
    if all(reported.running and reported.id == pod.containers[reported.name].id for reported in view.containers):
        pod.sandbox_lost = False
        pod.unnamed_start_at = None
    reconcile_lines.settle_lines(node, pod)
    when = Moment.exactly(at)
    since = view.since("Ready")
    if view.holds("Ready") != pod.ready and since and since > pod.changed_at:
        when = Moment.in_second(since, at)
    pod_readiness.announce_change(node, pod, when)
    if view.finished and not before.finished and not pod.terminating:
        ending = view.ending
        why = {"cause": ending.reason, "message": ending.message} if ending else {"cause": view.phase.lower()}
        node.emit("finished", max(at, pod.changed_at + 0.001), pod, **why)


def _weigh_claims(node: Node, pod: Pod, before: PodView, view: PodView, reported: ContainerView, at: float) -> None:
    for kind in ("startup", "readiness"):
        if kind in reported.probes:
            ref = node.probe(pod, reported.name, kind)
            may_be_inherited = kind == "startup" and evidence.may_have_inherited_start(reported, at)
            if ref.probe.counted.success_at - LOG_DELAY > (reported.started_at or at):
                may_be_inherited = False  # The counters have shown this instance's own success.
            reconcile_status.new_claim(
                ref, evidence.claim_of(ref, before, view, reported, at), may_be_inherited=may_be_inherited
            )


def _is_marked_by_controller(before: PodView | None, view: PodView) -> bool:
    """The node controller changes Ready alone. So, for a moment, does a readiness gate that opens."""
    gate_just_opened = bool(view.gates) and not (before and before.holds("Ready"))
    nothing_holds_it = view.holds("ContainersReady") and all(view.holds(gate) for gate in view.gates)
    return nothing_holds_it and not view.holds("Ready") and not gate_just_opened and not view.finished


def _note_reasons_to_restart(pod: Pod, before: PodView, view: PodView, at: float) -> None:
    earlier = {reported.name: reported for reported in before.containers}
    has_new_address = before.ips and view.ips and before.ips != view.ips and not view.host_network
    for reported in view.containers:
        old = earlier.get(reported.name)
        kills = pod.containers[reported.name].kills
        if old is None or old.id is None:
            continue
        ended = reported.previous_exit if reported.id != old.id else reported.exit
        when = Moment.exactly(min(at, (ended and ended.finished_at) or at))
        if reported.image != old.image:
            remember(kills, Kill(when, "spec_changed", f"the image changed from {old.image}"))
        is_resized = reported.restarting_resources != old.restarting_resources or before.resize is not None
        is_admitted = view.resize == "in_progress" or (view.resize is None and ended is not None)
        if is_resized and is_admitted and reported.restarting_resources:
            remember(kills, Kill(when, "resize", "its resizePolicy requires a restart"))
        if has_new_address:
            remember(kills, Kill(when, "sandbox_changed", "the pod's address changed"))


def end_doubt_if_status_agrees(node: Node, pod: Pod) -> None:
    """Status confirms the pod when it is current, has had a moment to show what the log may not have, and agrees."""
    is_in_doubt = pod.log_unclear_at is not None or pod.unnamed_start_at is not None or pod.unattributed
    if not is_in_doubt or pod.view is None or not node.status_is_current:
        return
    seen_at = node.sources.status.seen_at
    if not all(_agrees(reported, pod.containers[reported.name]) for reported in pod.view.containers):
        attribution.forget_lines_before(pod, seen_at - 3 * STATUS_LAG)
        return
    attribution.forget_lines_before(pod, seen_at - STATUS_LAG)
    if pod.unnamed_start_at is not None and seen_at >= pod.unnamed_start_at + STATUS_LAG:
        pod.unnamed_start_at = None  # It was a sandbox or an init container.
    if pod.log_unclear_at is not None and seen_at >= pod.log_unclear_at + LOG_DELAY:
        pod.log_unclear_at = None
        node.touched.add(pod.uid)


def _agrees(reported: ContainerView, container: Container) -> bool:
    if reported.running and reported.id != container.id:
        return False
    if reported.running != container.running:
        return False
    startup = container.probes.get("startup")
    if startup and startup.verdict.state is ProbeState.RECHECKING and not reported.started:
        return True  # Through 1.34 that is how status is while a restarted kubelet runs the startup probe again.
    return (reported.started, reported.ready) == (container.started, container.ready)
