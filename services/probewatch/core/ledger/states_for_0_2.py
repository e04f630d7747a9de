"""Gives states to the pods of a ledger that 0.2.0 or 0.1.0 saved, as those kept only what they had announced.

Senders restate every pod each hour. So the reports of the last hour or so, which the ledger has already had, give each
pod's state without any change being announced again. What they lack is taken from the ledger's own notes.
"""

from collections.abc import Iterable

from probewatch.contracts.batches import Batch, Blockage, Transition
from probewatch.contracts.states import PodStatus
from probewatch.contracts.times import HOUR
from probewatch.core.ledger import blockages, presence
from probewatch.core.ledger.context import Ledger, container_and_probe
from probewatch.core.ledger.state.node import LedgerState
from probewatch.core.ledger.state.pods import PodState
from probewatch.core.problems.state import HealthState

REPORTS_NEEDED = HOUR + 600
# The ledger passes these on as they are. It decides about the other kinds, and has notes of what it decided.
_AS_REPORTED = frozenset({
    "failed", "never_ready", "passed", "cause_changed", "restarted", "pod_ready", "pod_unready", "finished",
    "terminating",
})  # fmt: skip


def recall(ledger: Ledger, batch: Batch) -> None:
    """The ledger's outputs must be thrown away."""
    state = ledger.state
    watched_since = state.agent_since or state.collector_steady_since
    for transition in batch.transitions:
        pod = state.pods.get(transition.pod_uid or "")
        if pod is None or pod.gone_at is not None or not state.node:
            continue
        if transition.kind in _AS_REPORTED:
            ledger.pass_on(transition)
        elif transition.kind == "found":
            was_found_unready = (
                not transition.ready and transition.time - (transition.duration_seconds or 0) < watched_since
            )
            if pod.status is None and was_found_unready:
                ledger.pass_on(transition, kind="found_unready")
            presence.restate(ledger, pod, transition)


def take_from(health: HealthState, ledgers: Iterable[LedgerState]) -> None:
    known = {uid: pod for workload in health.workloads.values() for uid, pod in workload.pods.items()}
    for state in ledgers:
        for uid in state.pods.keys() & known.keys():
            if (known[uid].node or "") == state.node:
                fields = {name: getattr(known[uid], name) for name in PodStatus.__struct_fields__}
                state.pods[uid].status = PodStatus(**fields)


def complete(ledger: Ledger) -> None:
    """The ledger's outputs must be thrown away."""
    state = ledger.state
    for uid, pod in state.pods.items():
        if pod.gone_at is None and not pod.has_departed:
            _complete_readiness(ledger, uid, pod)
            _complete_troubles(ledger, uid, pod)
    if state.not_ready_since is not None:
        ledger.announce("node_not_ready", state.not_ready_since)
    if state.silent:
        ledger.announce("node_silent", state.agent_heard_at or 0)
    state.seen_until = state.agent_heard_at


def _complete_readiness(ledger: Ledger, uid: str, pod: PodState) -> None:
    is_known = pod.status is not None and pod.status.ready == pod.ready
    if is_known or pod.ready is None:
        return
    if pod.ready:
        ledger.announce("found_ready", pod.ready_told_at or pod.heard_at, uid)
    elif failing := presence.failing_readiness_probe(pod):
        began_at = pod.probes[failing].began_at or pod.heard_at
        ledger.announce("pod_unready", began_at, uid, cause="readiness_probe", presumed=True)


def _complete_troubles(ledger: Ledger, uid: str, pod: PodState) -> None:
    if pod.blocking and (announced := pod.blocking.announced):
        blockage = blockages.best_explanation(pod, announced.since) or Blockage(reason=announced.reason)
        blockage.duration_seconds = None
        blockages.announce(ledger, uid, pod, blockage, max(0, announced.since))
    for key, probe in pod.probes.items():
        notes = {"flapping": probe.flapping_since, "errored": probe.errored_at, "stalled": probe.stalled_at}
        for kind, since in notes.items():
            if since is not None:
                ledger.pass_on(Transition(kind=kind, time=since, pod_uid=uid, **container_and_probe(key)))
