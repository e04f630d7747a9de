"""Holds a cluster's states by workload and by node, and decides each pod's problem.

It takes whole states, so it depends on no history: whoever has been given the same states has the same health.
"""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping

from probewatch.contracts.faults import RANK
from probewatch.contracts.states import NodeRecord, PodRecord, PodStatus, StateKey, Trouble, Update, WorkloadRecord
from probewatch.core.problems.state import HealthState, PodHealth, Revision, WorkloadHealth

MAX_PODS = 400_000
MAX_EMPTIED = 1000
COLLECTOR = ""  # This stands in place of a node's name.


def workload_name(workload: str | None, pod: str | None) -> str:
    return workload or f"Pod/{pod}"


def workload_key(namespace: str | None, workload: str | None, pod: str | None) -> str:
    return f"{namespace}/{workload_name(workload, pod)}"


def problem_of(pod: PodStatus, node: NodeRecord | None, now: float) -> Trouble | None:
    """The trouble that makes a pod a problem. It has one reason at a time, the most specific."""
    found = None
    found_rank = math.inf
    for trouble in (*node.troubles, *pod.troubles) if node else pod.troubles:
        if trouble.reason and trouble.ended_at is None and trouble.due_at <= now:
            # A later release may know more reasons.
            rank = RANK.get((trouble.kind, trouble.reason), RANK.get(trouble.reason, len(RANK)))
            if rank < found_rank:
                found = trouble
                found_rank = rank
    return found


class ClusterHealth:
    def __init__(self, state: HealthState) -> None:
        self.state = state
        self.workloads = state.workloads
        self.nodes = state.nodes
        self._workload_of = {uid: key for key, workload in state.workloads.items() for uid in workload.pods}
        self._uids_on: dict[str, dict[str, None]] = {}
        self._by_namespace: dict[str, dict[str, WorkloadHealth]] = {}
        for key, workload in state.workloads.items():
            self._by_namespace.setdefault(workload.namespace, {})[key] = workload
            for uid, pod in workload.pods.items():
                _share_texts(pod)
                if pod.node:
                    self._uids_on.setdefault(pod.node, {})[uid] = None
        self._nodes_down = set(filter(self._has_stopped, state.nodes))
        self.left_out: set[str] = set()  # These are the UIDs of the first pods that found no room.
        self._dropped = 0
        self._touched: set[str] | None = None  # Few users need it, so it begins with the first `take_touched`.

    @property
    def pod_count(self) -> int:
        return len(self._workload_of)

    @property
    def node_count(self) -> int:
        """Those that have a pod."""
        return len(self._uids_on)

    @property
    def namespaces(self) -> Iterable[str]:
        """Those that have a workload."""
        return self._by_namespace.keys()

    def workloads_in(self, namespace: str | None) -> Mapping[str, WorkloadHealth]:
        """With no namespace, they are all."""
        return self.workloads if namespace is None else self._by_namespace.get(namespace, {})

    def take_dropped(self) -> int:
        dropped = self._dropped
        self._dropped = 0
        return dropped

    def pod(self, uid: str) -> PodHealth | None:
        key = self._workload_of.get(uid)
        return self.workloads[key].pods[uid] if key else None

    def pods_on(self, node: str) -> Iterator[tuple[str, PodHealth]]:
        """Each comes with the key of its workload."""
        for uid in self.uids_on(node):
            key = self._workload_of[uid]
            yield key, self.workloads[key].pods[uid]

    def uids_on(self, node: str) -> Iterable[str]:
        return self._uids_on.get(node, ())

    def keys(self, cluster: str) -> Iterator[StateKey]:
        """Those of the states that it holds."""
        for workload in self.workloads.values():
            for uid, pod in workload.pods.items():
                yield StateKey(cluster, "pod", pod.node or "", uid)
            if workload.record:
                yield StateKey(cluster, "workload", workload.namespace, workload.name)
        for name in self.state.namespaces:
            yield StateKey(cluster, "workload", name)
        for name in self.nodes:
            yield StateKey(cluster, "node", name)

    def problem_of(self, pod: PodHealth, now: float) -> Trouble | None:
        return problem_of(pod, self.nodes.get(pod.node) if pod.node else None, now)

    def node_trouble(self, name: str | None, kind: str) -> Trouble | None:
        node = self.nodes.get(name) if name else None
        troubles = node.troubles if node else ()
        return next((each for each in troubles if each.kind == kind and each.ended_at is None), None)

    def is_down(self, name: str | None) -> bool:
        return name in self._nodes_down

    def serving(self, workload: WorkloadHealth) -> int:
        """Its ready pods, less those whose node is down and could not say otherwise."""
        if not (self._nodes_down and workload.ready):
            return workload.ready
        return sum(1 for pod in workload.pods.values() if pod.ready and pod.node not in self._nodes_down)

    def _has_stopped(self, name: str) -> bool:
        return bool(self.node_trouble(name, "node_not_ready") or self.node_trouble(name, "node_leaving"))

    def annotations_of(self, workload: WorkloadHealth) -> dict[str, str] | None:
        """Its own stand over its Namespace's. If its controller is not known, its newest pod has its template's."""
        own = workload.record.annotations if workload.record else None
        if workload.record is None and workload.has_annotated_pods:
            own = max(workload.pods.values(), key=lambda pod: (pod.first_seen_at, pod.name)).annotations
        namespace = self.state.namespaces.get(workload.namespace)
        of_namespace = namespace.annotations if namespace else None
        return of_namespace | own if of_namespace and own else own or of_namespace

    def labels_of(self, workload: WorkloadHealth, *, with_its_pods: bool = True) -> dict[str, str]:
        """Its pods' stand over its own, and those over its Namespace's."""
        labels: dict[str, str] = {}
        for record in filter(None, (self.state.namespaces.get(workload.namespace), workload.record)):
            labels |= record.labels or {}
        return labels | (workload.pod_labels or {}) if with_its_pods else labels

    def watcher_of(self, name: str | None) -> NodeRecord | None:
        """The record that says whether the pods of this node are being seen."""
        node = self.nodes.get(name or COLLECTOR)
        return self.nodes.get(COLLECTOR) if node and node.source == "collector" else node

    def take_changes(self, now: float) -> tuple[dict[str, float], dict[str, float]]:
        """The workloads and the nodes whose problems may have changed since the last call."""
        state = self.state
        for uid in [uid for uid, due_at in state.due_at.items() if due_at <= now]:
            key = self._workload_of[uid]
            pod = self.workloads[key].pods[uid]
            self._note_next_due(uid, pod, now)
            self._note_change(key, pod, 0)
        changed = state.changed_workloads, state.changed_nodes
        state.changed_workloads = {}
        state.changed_nodes = {}
        return changed

    def take_touched(self, now: float) -> set[str]:
        """The workloads of `take_changes`, for a second user. At the first call, they are all."""
        touched = set(self.workloads) if self._touched is None else self._touched
        self._touched = set()
        return touched | {self._workload_of[uid] for uid, due_at in self.state.due_at.items() if due_at <= now}

    def update(self, update: Update) -> None:
        key, record, at = update
        if key.kind == "node":
            self._update_node(key.node, record if isinstance(record, NodeRecord) else None, at)
            return
        if key.kind == "workload":
            self._update_workload(key, record if isinstance(record, WorkloadRecord) else None, at)
            return
        held = self.pod(key.uid)
        exists = isinstance(record, PodRecord) and record.ready is not None
        # A pod that is scheduled has a record with no node and then one with a node, and they come in either order.
        is_of_another_place = held is not None and (held.node or "") != key.node
        if is_of_another_place and not (exists and key.node):
            return
        if exists:
            assert isinstance(record, PodRecord)
            self._put(record, held)
        else:
            self.left_out.discard(key.uid)
            self._remove(key.uid, at)

    def _put(self, record: PodRecord, held: PodHealth | None) -> None:
        uid = record.pod_uid
        if held is None and self.pod_count >= MAX_PODS:
            self._dropped += 1
            if len(self.left_out) < MAX_PODS:
                self.left_out.add(uid)
            return
        self.left_out.discard(uid)
        pod = _health_of(record)
        key = sys.intern(workload_key(record.namespace, record.workload, record.pod))
        has_moved = held is not None and (held.node != pod.node or self._workload_of[uid] != key)
        if has_moved:  # Its node or its workload has become known only now.
            self._remove(uid, 0)
            held = None
        elif held == pod and self.workloads[key].pod_labels == record.labels:
            return
        workload = self.workloads.get(key)
        if workload is None:
            workload = self._add_workload(key, record.namespace, workload_name(record.workload, record.pod))
            workload.revision = self.state.emptied.pop(key, workload).revision
        is_replacing = workload.down_since is not None and _wants_pods(workload)
        if not (workload.pods or is_replacing):
            workload.down_since = pod.changed_at
        workload.pod_labels = record.labels
        if held is None:
            _note_revision(workload, pod)
        workload.pods[uid] = pod
        workload.has_annotated_pods |= pod.annotations is not None
        self._workload_of[uid] = key
        if pod.node:
            self._uids_on.setdefault(pod.node, {})[uid] = None
        _count_ready(workload, int(bool(pod.ready)) - int(bool(held and held.ready)), pod.changed_at)
        if workload.down_since is not None and pod.has_been_ready:
            workload.down_since = max(workload.down_since, pod.changed_at)
        if pod.troubles:
            self._note_next_due(uid, pod, 0)
        has_recovered = held is not None and pod.recovered_at > held.recovered_at
        self._note_change(key, pod, pod.recovered_at if has_recovered else 0)

    def _note_next_due(self, uid: str, pod: PodHealth, after: float) -> None:
        if due_at := min((each.due_at for each in pod.troubles if each.due_at > after), default=0):
            self.state.due_at[uid] = due_at
        else:
            self.state.due_at.pop(uid, None)

    def _remove(self, uid: str, at: float) -> None:
        key = self._workload_of.pop(uid, None)
        if key is None:
            return
        workload = self.workloads[key]
        pod = workload.pods.pop(uid)
        self.state.due_at.pop(uid, None)
        _count_ready(workload, -int(bool(pod.ready)), at)
        workload.lost_pod_at = at or workload.lost_pod_at
        if not (workload.pods or workload.record):
            self._remove_workload(key)
            self._remember_emptied(key, workload)
        if pod.node:
            del self._uids_on[pod.node][uid]
            if not self._uids_on[pod.node]:
                del self._uids_on[pod.node]
        self._note_change(key, pod, 0 if pod.ready else at)

    def _add_workload(self, key: str, namespace: str, name: str) -> WorkloadHealth:
        workload = self.workloads[key] = WorkloadHealth(namespace, name)
        self._by_namespace.setdefault(namespace, {})[key] = workload
        return workload

    def _remove_workload(self, key: str) -> None:
        namespace = self.workloads.pop(key).namespace
        del self._by_namespace[namespace][key]
        if not self._by_namespace[namespace]:
            del self._by_namespace[namespace]

    def _remember_emptied(self, key: str, workload: WorkloadHealth) -> None:
        """A Recreate update ends every old pod before the first new one comes."""
        emptied = self.state.emptied
        emptied[key] = workload
        if len(emptied) > MAX_EMPTIED:
            del emptied[next(iter(emptied))]

    def _update_workload(self, key: StateKey, record: WorkloadRecord | None, at: float) -> None:
        namespace = key.node
        if not key.uid:
            self.state.namespaces.pop(namespace, None)
            if record:
                self.state.namespaces[namespace] = record
            for each in self.workloads_in(namespace):
                self._note_workload(each, 0)
            return
        name = sys.intern(f"{namespace}/{key.uid}")
        workload = self.workloads.get(name) or self._add_workload(name, namespace, key.uid)
        if record and workload.record and record.wanted != workload.record.wanted:
            workload.lost_pod_at = None
        if not (workload.pods or _wants_pods(workload)):  # The time that it was scaled to zero was no outage.
            workload.down_since = None
        workload.record = record
        if not (workload.pods or record):
            self._remove_workload(name)
        self._note_workload(name, 0)

    def _update_node(self, name: str, record: NodeRecord | None, at: float) -> None:
        before = self._what_its_pods_depend_on(name)
        if record:
            self.nodes[name] = record
        else:
            self.nodes.pop(name, None)
        self._nodes_down.discard(name)
        if self._has_stopped(name):
            self._nodes_down.add(name)
        if self._what_its_pods_depend_on(name) == before:
            return
        ends = (each.ended_at for each in (record.troubles if record else ()) if each.kind == "node_not_ready")
        recovered_at = next(ends, at) or 0
        self.state.changed_nodes[name] = recovered_at
        for key, pod in self.pods_on(name):
            self._note_change(key, pod, recovered_at)

    def _what_its_pods_depend_on(self, name: str) -> object:
        node = self.nodes.get(name)
        return self.node_trouble(name, "node_not_ready"), self.is_down(name), node.annotations if node else None

    def _note_change(self, key: str, pod: PodHealth, recovered_at: float) -> None:
        self._note_workload(key, recovered_at)
        if pod.node:
            nodes = self.state.changed_nodes
            nodes[pod.node] = max(nodes.get(pod.node, 0), recovered_at)

    def _note_workload(self, key: str, recovered_at: float) -> None:
        workloads = self.state.changed_workloads
        workloads[key] = max(workloads.get(key, 0), recovered_at)
        if self._touched is not None:
            self._touched.add(key)


def _wants_pods(workload: WorkloadHealth) -> bool:
    return bool(workload.record and workload.record.wanted)


def _note_revision(workload: WorkloadHealth, pod: PodHealth) -> None:
    known = workload.revision
    if pod.revision is None:
        return
    if known and known.name == pod.revision:
        known.first_seen_at = min(known.first_seen_at, pod.first_seen_at)
    elif known is None or pod.first_seen_at > known.first_seen_at:
        workload.revision = Revision(pod.revision, pod.first_seen_at, is_a_change=known is not None)


def _health_of(record: PodRecord) -> PodHealth:
    pod = PodHealth(
        name=record.pod,
        node=record.node,
        revision=record.workload_revision,
        ready=record.ready,
        changed_at=record.changed_at,
        first_seen_at=record.first_seen_at,
        has_been_ready=record.has_been_ready,
        probed=record.probed,
        is_starting=record.is_starting,
        annotations=record.annotations,
        recovered_at=record.recovered_at,
        restarted_at=record.restarted_at,
        failure=record.failure,
        troubles=tuple([each for each in record.troubles if each.ended_at is None]),
    )
    _share_texts(pod)
    return pod


def _share_texts(pod: PodHealth) -> None:
    """In a storm most pods say the same, and one copy of each text serves them all."""
    pod.node = _shared(pod.node)
    pod.revision = _shared(pod.revision)
    if failure := pod.failure:
        failure.container = _shared(failure.container)
        failure.failure_class = _shared(failure.failure_class)
        failure.message = _shared(failure.message)
    for trouble in pod.troubles:
        trouble.kind = sys.intern(trouble.kind)
        trouble.reason = _shared(trouble.reason)
        trouble.message = _shared(trouble.message)
        trouble.evidence = _shared(trouble.evidence)


def _shared(text: str | None) -> str | None:
    return text and sys.intern(text)


def _count_ready(workload: WorkloadHealth, more: int, at: float) -> None:
    workload.ready += more
    if workload.ready:
        workload.down_since = None
    elif more:
        workload.down_since = at
