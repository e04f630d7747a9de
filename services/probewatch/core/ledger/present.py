"""Turns what a ledger remembers into the records of `states`."""

from collections.abc import Iterator

from probewatch.contracts.states import NodeRecord, PodRecord, StateKey, StateRecord
from probewatch.core.ledger import sight
from probewatch.core.ledger.state.node import LedgerState


def keys_of(state: LedgerState) -> Iterator[StateKey]:
    yield state.key_of(None)
    for uid, pod in state.pods.items():
        if pod.status:
            yield state.key_of(uid)
    yield from map(state.key_of_workload, state.workloads)


def record_of(state: LedgerState, key: StateKey) -> StateRecord | None:
    if key.kind == "workload":
        known = state.workloads.get(f"{key.node}/{key.uid}")
        return known.record if known else None
    return _node_record(state) if key.kind == "node" else _pod_record(state, key.uid)


def _node_record(state: LedgerState) -> NodeRecord | None:
    source = sight.source_of(state)
    is_watched = not state.replay and (source is not None or state.seen_until is not None)
    if state.deleted_at is not None or not (is_watched or state.troubles):
        return None
    return NodeRecord(
        cluster=state.cluster,
        node=state.node or None,
        source=source,
        unseen_since=state.unseen_since,
        unseen_because=state.obstacle if state.unseen_since is not None else None,
        limit=state.limit,
        annotations=state.annotations,
        troubles=state.troubles,
        replayed=state.replay,
    )


def _pod_record(state: LedgerState, uid: str) -> PodRecord | None:
    pod = state.pods.get(uid)
    if pod is None or pod.status is None:
        return None
    status = pod.status
    return PodRecord(
        cluster=state.cluster,
        node=state.node or None,
        namespace=pod.name.namespace,
        pod=pod.name.name,
        pod_uid=uid,
        workload=pod.name.workload,
        workload_revision=pod.name.revision,
        labels=pod.name.labels,
        annotations=pod.name.annotations,
        is_starting=status.is_starting,
        replayed=state.replay,
        ready=status.ready,
        changed_at=status.changed_at,
        first_seen_at=status.first_seen_at,
        has_been_ready=status.has_been_ready,
        probed=status.probed,
        recovered_at=status.recovered_at,
        restarted_at=status.restarted_at,
        failure=status.failure,
        troubles=status.troubles,
    )
