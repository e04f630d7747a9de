"""Tracks whether a node's agent is reporting, and which of the node's pods exist.

While the agent is absent, the collector reports the pods' changes from the API server. A change that both of them
report is announced once.
"""

from probewatch.contracts.batches import Batch, Transition
from probewatch.contracts.times import HOUR
from probewatch.core.ledger import events, restarts
from probewatch.core.ledger.context import Ledger, container_and_probe, is_stuck_leaving
from probewatch.core.ledger.state.node import CollectorChange
from probewatch.core.ledger.state.pods import PodState
from probewatch.core.problems import conditions, troubles

AGENT_OVERDUE = 75.0  # The collector takes over after 90 s.
LONGEST_TICK = 60.0  # A longer time between ticks means that Kafka or the compactor was down, and not the node.
SAME_CHANGE_WITHIN = 5.0
MAX_COLLECTOR_CHANGES = 2000
MAX_PODS = 16384
GONE_POD_LIFE = 600.0
UNHEARD_POD_LIFE = 48 * HOUR
RETELL_READY_AFTER = 7 * 24 * HOUR  # So `changes` names every pod that is ready, whatever its retention has deleted.


def record_agent_batch(ledger: Ledger, batch: Batch, broker_time: float) -> None:
    state = ledger.state
    if state.silent:
        silent_for = round(broker_time - (state.agent_heard_at or 0), 3)
        ledger.announce("node_back", broker_time, duration_seconds=silent_for)
    state.silent = False
    state.unheard_seconds = 0
    state.agent_heard_at = broker_time
    state.agent_epoch = batch.epoch
    state.agent_counts_failures = batch.counts_failures
    if state.deleted_at is not None and batch.watermark > state.deleted_at + ledger.policy.silent_seconds:
        state.deleted_at = None  # The node is still running, so its kubelet has registered it again.
        ledger.touch(None)
    if state.agent_since is None:
        state.agent_since = min((transition.time for transition in batch.transitions), default=batch.watermark)


def tick(ledger: Ledger, broker_time: float) -> None:
    state = ledger.state
    if state.agent_heard_at is not None and state.deleted_at is None and not state.silent:
        elapsed = max(0, broker_time - max(state.ticked_at, state.agent_heard_at))
        state.unheard_seconds += min(LONGEST_TICK, elapsed)
        if state.unheard_seconds >= ledger.policy.silent_seconds:
            state.silent = True
            ledger.announce("node_silent", state.agent_heard_at, time_error_seconds=60)
    state.ticked_at = broker_time


def is_duplicate(ledger: Ledger, batch: Batch, transition: Transition, broker_time: float) -> bool:
    """The agent and the collector may both see a change. Whichever reports it first is announced."""
    state = ledger.state
    if batch.source == "agent":
        return _take_collector_change(ledger, transition)
    if transition.kind in ("node_deleted", "node_ready", "node_not_ready"):
        return False
    if state.agent_heard_at is not None:
        # The collector may take over before the agent is overdue here, and would not repeat its list for an hour.
        agent_is_back = state.agent_heard_at > state.collector_listed_at
        agent_is_reporting = agent_is_back and broker_time - state.agent_heard_at < AGENT_OVERDUE
        if agent_is_reporting or transition.time <= state.agent_watermark:
            return True
    if transition.kind not in ("found", "listed", "workloads_listed", "gap"):
        state.collector_changes.append(CollectorChange(_change_key(transition), transition.time))
        del state.collector_changes[:-MAX_COLLECTOR_CHANGES]
    return False


def _take_collector_change(ledger: Ledger, transition: Transition) -> bool:
    """Returns whether the collector has reported this change. Each of its reports matches only once."""
    reported = ledger.state.collector_changes
    if not reported:
        return False
    key = _change_key(transition)
    for change in reported:
        if change.key == key and abs(change.at - transition.time) <= SAME_CHANGE_WITHIN:
            reported.remove(change)
            return True
    return False


def _change_key(transition: Transition) -> str:
    # Pod status does not say which probe caused a restart, so the collector and the agent may disagree on that.
    probe = None if transition.kind == "restarted" else transition.probe
    return f"{transition.kind} {transition.pod_uid} {transition.container} {probe or ''}"


def found(ledger: Ledger, pod: PodState, transition: Transition) -> None:
    """Takes in the state that a pod had when a sender began to watch it.

    That is announced only if it contradicts what was announced before, or if the pod is new to the ledger.
    """
    was_taken_for_gone = pod.gone_at is not None and pod.gone_at < transition.time
    if ledger.state.node and was_taken_for_gone:
        pod.gone_at = None  # It was taken for gone with its Node, which has been registered again.
    was_ready = pod.ready
    pod.ready = transition.ready
    if was_ready is None:
        if not pod.ready and transition.cause != "finished" and not (transition.terminating or transition.routine):
            ledger.pass_on(transition, kind="found_unready")
    elif was_ready != pod.ready:
        ledger.announce(
            "pod_ready" if pod.ready else "pod_unready",
            max(0, transition.time - (transition.duration_seconds or 0)),
            transition.pod_uid,
            cause=transition.cause,
            evidence=(*transition.evidence, "it changed while nobody watched"),
            time_error_seconds=1,
        )
        pod.ready_told_at = transition.time
    if pod.ready and not transition.terminating and transition.time - pod.ready_told_at > RETELL_READY_AFTER:
        pod.ready_told_at = transition.time
        ledger.pass_on(transition, kind="found_ready")
    if pod.ready and not was_ready:
        for probe in pod.probes.values():
            probe.in_run = False


def restate(ledger: Ledger, pod: PodState, transition: Transition) -> None:
    """Makes the pod's state agree with how a sender has found it, whether or not that was worth a change."""
    uid = transition.pod_uid
    if uid is None or not ledger.state.node or pod.gone_at is not None:
        return
    change = ledger.as_change(transition)
    if conditions.shows_departure(change):
        if not is_stuck_leaving(pod):
            ledger.remove_status(uid, pod)
        return
    pod.has_departed = False
    probe = failing_readiness_probe(pod) if transition.cause == "readiness_probe" else None
    container = container_and_probe(probe)["container"] if probe else None
    when = ledger.when(transition.time)
    pod.status = troubles.restate(
        pod.status, change, when, is_ready=bool(transition.ready), failing_container=container
    )
    ledger.touch(uid)


def failing_readiness_probe(pod: PodState) -> str | None:
    """Its key in `pod.probes`."""
    return next((key for key, probe in pod.probes.items() if probe.in_run and key.endswith("/readiness")), None)


def remove_states(ledger: Ledger) -> None:
    for uid, pod in ledger.state.pods.items():
        ledger.remove_status(uid, pod)
    for key in ledger.state.workloads:
        ledger.touch_workload(key)
    ledger.state.workloads = {}
    if ledger.state.troubles:
        ledger.state.troubles = ()
        ledger.touch(None)


def end_pods(ledger: Ledger, time: float, evidence: str, *, unless_in: str | None = None) -> None:
    """Announces every known pod as gone, except those that the batch `unless_in` listed."""
    for uid, pod in ledger.state.pods.items():
        if pod.gone_at is None and pod.ready is not None and (unless_in is None or pod.found_in != unless_in):
            pod.gone_at = time
            ledger.announce("gone", time, uid, exact=False, evidence=(evidence,))
        elif pod.status and pod.ready is None:  # Only Events have named it, so no change has said that it exists.
            ledger.remove_status(uid, pod)


def node_condition(ledger: Ledger, transition: Transition) -> None:
    """The collector repeats each Node's condition with every list."""
    state = ledger.state
    if transition.annotations != state.annotations:
        state.annotations = transition.annotations
        ledger.touch(None)
    if transition.kind == "node_not_ready" and state.not_ready_since is None:
        state.not_ready_since = transition.time
        state.deleted_at = None
        ledger.pass_on(transition)
    elif transition.kind == "node_ready" and state.not_ready_since is not None:
        ledger.pass_on(transition, duration_seconds=round(max(0, transition.time - state.not_ready_since), 3))
        state.not_ready_since = None


def node_deleted(ledger: Ledger, time: float) -> None:
    state = ledger.state
    if state.deleted_at is None:
        state.deleted_at = time
        state.silent = False
        state.not_ready_since = None
        end_pods(ledger, time, "its Node was deleted")
        ledger.announce("gone", time, cause="node_deleted")


def give_up_node(ledger: Ledger, time: float) -> None:
    """The node is forgotten to make room. Its problems could never be ended after that, so they end now."""
    evidence = "its node has been silent for over 7 days, and is no longer followed"
    end_pods(ledger, time, evidence)
    ledger.announce("gone", time, exact=False, evidence=(evidence,))


def forget_pods(ledger: Ledger) -> None:
    """Drops pods that have gone, pods that only old Events mentioned, and the oldest ones past the limit."""
    state = ledger.state
    excess = len(state.pods) - MAX_PODS
    for index, (uid, pod) in enumerate(list(state.pods.items())):
        gone = pod.gone_at is not None and state.clock - max(pod.gone_at, pod.heard_at) > GONE_POD_LIFE
        unheard = pod.ready is None and state.clock - pod.heard_at > UNHEARD_POD_LIFE
        if gone or unheard or index < excess:
            if gone:
                state.events_of_gone_pods_until = max(state.events_of_gone_pods_until, pod.event_at)
            else:
                restarts.release(ledger, everything=True)
                events.forget(ledger, list(pod.event_counts.values()))
            ledger.remove_status(uid, pod)
            del state.pods[uid]
