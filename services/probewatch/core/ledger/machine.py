"""Applies one node's batches and ticks to its ledger, which gives changes and summaries.

A batch is applied once, however often Kafka delivers it. Time comes only from the records: from a sender's
watermark, and from the broker's timestamp on a tick.
"""

from probewatch.contracts.batches import Batch, Transition
from probewatch.contracts.times import HOUR
from probewatch.core.ledger import (
    announcements,
    blockages,
    events,
    hours,
    lost_ends,
    presence,
    restarts,
    sequences,
    sight,
    workloads,
)
from probewatch.core.ledger.context import Ledger
from probewatch.core.ledger.state.pods import PodIdentity, PodState

CLOCK_LEAD = 60.0  # A sender's watermark may run this far ahead of the broker, so a wrong clock closes no hours.
COLLECTOR_PAUSE = 180.0  # After a longer pause, a lack of Events says nothing about the pods.
REVIEW_EVERY = 30.0
PODS_PER_REVIEW = 300
UNHEARD_NODE_LIFE = 7 * 24 * HOUR
REPLAY_LIFE = HOUR  # A recording never reports the end of what was open when it stopped.


def apply_batch(ledger: Ledger, batch: Batch, broker_time: float) -> None:
    if sequences.accept_once(ledger.state, batch):
        try:
            _apply_new_batch(ledger, batch, broker_time)
        except Exception:
            sequences.note_not_applied(ledger.state, batch)
            raise


def _apply_new_batch(ledger: Ledger, batch: Batch, broker_time: float) -> None:
    state = ledger.state
    state.heard_at = broker_time
    watermark = batch.watermark if batch.replay else min(batch.watermark, broker_time + CLOCK_LEAD)
    state.clock = max(state.clock, watermark)
    sight.read_clock(ledger, batch, broker_time)
    if batch.source == "agent":
        presence.record_agent_batch(ledger, batch, broker_time)
    else:
        _record_collector_batch(ledger, batch, watermark, broker_time)
    _learn_names(ledger, batch)
    for workload in batch.workloads if not batch.node else ():
        workloads.receive(ledger, workload, batch.watermark)
    for transition in batch.transitions:
        if not presence.is_duplicate(ledger, batch, transition, broker_time):
            _apply(ledger, batch, transition)
    hours.add_counts(ledger, batch)
    if state.awaits_ends and batch.source == "agent":
        lost_ends.end_if_counted(ledger, batch)
    for report in batch.events:
        events.receive(ledger, state.pods[report.pod_uid], report)
    for report in batch.setup_events:
        blockages.setup_event(ledger, state.pods[report.pod_uid], report)
    if batch.source == "agent":
        state.agent_watermark = max(state.agent_watermark, watermark)
    sight.note_batch(ledger, batch, broker_time)
    _advance(ledger, revise=state.replay)
    if batch.end:
        _end_recording(ledger)


def apply_tick(ledger: Ledger, broker_time: float) -> None:
    state = ledger.state
    if state.replay:
        if broker_time - state.heard_at > REPLAY_LIFE:
            presence.remove_states(ledger)
    elif not _has_nothing_to_do(ledger, broker_time):
        state.clock = max(state.clock, broker_time)
        ledger.clock_lead = sight.lead_of(state, "agent")
        presence.tick(ledger, broker_time)
        sight.review(ledger, broker_time)
        _advance(ledger, revise=True)


def _has_nothing_to_do(ledger: Ledger, broker_time: float) -> bool:
    """A node that has long been silent is kept only so that its return can end its problems and its pods'."""
    state = ledger.state
    if not state.silent or broker_time - state.heard_at <= UNHEARD_NODE_LIFE:
        return False
    state.packed_hours.clear()
    return True


def is_expired(ledger: Ledger, broker_time: float) -> bool:
    """Whether the node has been unheard for so long that its ledger can be dropped."""
    state = ledger.state
    unheard_for = broker_time - state.heard_at
    if state.deleted_at is not None:
        return unheard_for > ledger.policy.revise_for + 2 * HOUR
    return unheard_for > UNHEARD_NODE_LIFE and not state.silent and state.not_ready_since is None


def _record_collector_batch(ledger: Ledger, batch: Batch, watermark: float, broker_time: float) -> None:
    state = ledger.state
    if any(transition.kind == "listed" for transition in batch.transitions):
        state.collector_listed_at = broker_time
    if state.events_known_from is None and any(report.listed for report in batch.events):
        state.events_known_from = state.collector_watermark or watermark
    if watermark - state.collector_watermark > COLLECTOR_PAUSE:
        state.collector_steady_since = watermark
    state.collector_watermark = max(state.collector_watermark, watermark)


def _learn_names(ledger: Ledger, batch: Batch) -> None:
    """An Event names neither a pod's workload nor its labels, so a later batch may add them."""
    state = ledger.state
    restated = {transition.pod_uid for transition in batch.transitions if transition.kind == "found"}
    for uid, named in batch.pods.items():
        pod = state.pods.get(uid)
        if (
            pod is None
            or (named.workload and not pod.name.workload)
            or (named.revision and not pod.name.revision)
            or (named.labels and named.labels != pod.name.labels)
            or (named.annotations != pod.name.annotations and uid in restated)
        ):
            name = PodIdentity(
                named.namespace, named.name, named.workload, named.labels or None, named.revision, named.annotations
            )
            pod = state.pods[uid] = pod or PodState(name, state.clock)
            pod.name = name
            if pod.status:
                ledger.touch(uid)
        pod.heard_at = state.clock


def _apply(ledger: Ledger, batch: Batch, transition: Transition) -> None:
    state = ledger.state
    kind = transition.kind
    if transition.pod_uid is None:
        _apply_to_node(ledger, batch, transition)
        return
    pod = state.pods[transition.pod_uid]
    if kind == "found":
        pod.found_in = _batch_id(batch)
        presence.found(ledger, pod, transition)
        presence.restate(ledger, pod, transition)
        blockages.found(ledger, pod, transition)
    elif kind == "restarted":
        announcements.forget_flips(pod, transition.container)
        restarts.receive(ledger, transition)
    elif transition.probe:
        announcements.receive(ledger, pod, transition)
        if kind in ("errored", "recovered", "failed", "never_ready"):
            blockages.review(ledger, transition.pod_uid, pod, transition.time)
        if pod.ready is None:
            pod.ready = False
    elif kind == "gone":
        if pod.gone_at is None:
            restarts.release(ledger, everything=True)  # A pod's restarts must be announced before its end.
            pod.gone_at = transition.time
            ledger.pass_on(transition)
    else:
        if kind == "pod_ready":
            pod.ready = True
            pod.ready_told_at = transition.time
        elif kind == "pod_unready" or pod.ready is None:
            pod.ready = False
        ledger.pass_on(transition)
        if kind == "pod_ready" and pod.blocking and not pod.blocking.reported:
            blockages.review(ledger, transition.pod_uid, pod, transition.time)


def _batch_id(batch: Batch) -> str:
    return f"{batch.epoch} {batch.sequence}"


def _apply_to_node(ledger: Ledger, batch: Batch, transition: Transition) -> None:
    state = ledger.state
    match transition.kind:
        case "listed" if not state.node:
            blockages.end_unlisted(ledger, transition.time)
        case "workloads_listed":
            workloads.end_unlisted(ledger, transition.time)
        case "listed":
            state.deleted_at = None
            ledger.touch(None)
            presence.end_pods(ledger, transition.time, "it left while nobody watched", unless_in=_batch_id(batch))
        case "node_deleted":
            presence.node_deleted(ledger, transition.time)
        case "node_ready" | "node_not_ready":
            presence.node_condition(ledger, transition)
        case "gap" if transition.cause == "no_saved_state" and 0 < state.agent_watermark < transition.time:
            # The agent has lost its state, so only the ledger knows when it last reported.
            unseen = round(transition.time - state.agent_watermark, 3)
            ledger.pass_on(transition.model_copy(update={"time": state.agent_watermark}), duration_seconds=unseen)
        case _:
            ledger.pass_on(transition)


def _advance(ledger: Ledger, *, revise: bool) -> None:
    """Does what has become due now that the clock has moved."""
    state = ledger.state
    if state.waiting_restarts:
        restarts.release(ledger)
    hours.close_due(ledger, revise=revise)
    # A review looks at every pod. Saved Events can name thousands for one node, which must not make the work quadratic.
    interval = REVIEW_EVERY * max(1, len(state.pods) / PODS_PER_REVIEW)
    if not revise or state.clock - state.reviewed_at < interval:
        return
    state.reviewed_at = state.clock
    has_agent = state.agent_heard_at is not None and not state.silent
    known_until = state.agent_watermark if has_agent else state.collector_watermark
    state.awaits_ends = False
    for uid, pod in state.pods.items():
        if pod.gone_at is None and pod.probes:
            for key, probe in pod.probes.items():
                if probe.flapping_since is not None:
                    announcements.settle(ledger, uid, key, probe, known_until)
                if lost_ends.awaits_an_end(probe):
                    state.awaits_ends = True
            if pod.event_at:
                events.end_quiet_problems(ledger, uid, pod)
    presence.forget_pods(ledger)


def _end_recording(ledger: Ledger) -> None:
    restarts.release(ledger, everything=True)
    hours.publish_open(ledger)
    state = ledger.state
    state.pods = {
        uid: PodState(pod.name, pod.heard_at, status=pod.status) for uid, pod in state.pods.items() if pod.status
    }
    state.hours = {}
    state.packed_hours = {}
    state.collector_changes = []
