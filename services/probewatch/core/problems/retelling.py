"""Works out states from past changes, for a question about a time that `states` no longer shows.

It uses the ledger's own fold. But the changes may have been cut, and so may not show every pod.
"""

from msgspec import structs

from probewatch.contracts.records import Change
from probewatch.contracts.states import NodeRecord, PodRecord, PodStatus, StateKey, Update
from probewatch.core.problems import conditions, troubles


class Retelling:
    def __init__(self) -> None:
        self._pods: dict[StateKey, PodStatus] = {}
        self._nodes: dict[StateKey, troubles.Troubles] = {}
        self._latest = 0.0

    def apply(self, change: Change, stored_at: float | None = None) -> Update:
        """`stored_at` is when the change was written to Kafka. It cannot have happened later."""
        dated = change.time.timestamp()
        self._latest = max(self._latest, dated)
        learnt_at = self._latest if stored_at is None else stored_at
        at = min(dated, learnt_at)
        when = troubles.When(at, at, learnt_at)
        if change.pod_uid is None:
            key = StateKey(change.cluster, "node", change.node or "")
            return Update(key, self._apply_to_node(key, change, when), at)
        key = StateKey(change.cluster, "pod", change.node or "", change.pod_uid)
        return Update(key, self._apply_to_pod(key, change, when), at)

    def _apply_to_node(self, key: StateKey, change: Change, when: troubles.When) -> NodeRecord | None:
        found = troubles.apply_to_node(self._nodes.pop(key, ()), change, when)
        if not found or change.kind == "gone":
            return None
        self._nodes[key] = found
        return NodeRecord(cluster=change.cluster, node=change.node, troubles=found)

    def _apply_to_pod(self, key: StateKey, change: Change, when: troubles.When) -> PodRecord | None:
        status = self._pods.pop(key, None)
        status = None if conditions.shows_departure(change) else troubles.apply(status, change, when)
        if status is None:
            return None
        self._pods[key] = status
        return PodRecord(
            cluster=change.cluster,
            node=change.node,
            namespace=change.namespace or "",
            pod=change.pod or "",
            pod_uid=key.uid,
            workload=change.workload,
            workload_revision=change.workload_revision,
            labels=change.labels or None,
            **structs.asdict(status),
        )
