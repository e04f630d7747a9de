"""Folds a cluster's changes into the present health of its pods and nodes.

It takes the changes of one pod in the order in which they were announced, each once.
"""

import sys
from collections.abc import Iterable, Iterator

from probewatch.contracts.records import Change
from probewatch.contracts.vocabulary import REASONS, Reason
from probewatch.core.problems import conditions
from probewatch.core.problems.blockage import FIRST_MINUTE
from probewatch.core.problems.state import Failure, HealthState, NodeHealth, PodHealth, Trouble, WorkloadHealth

MAX_PODS = 400_000
MAX_TROUBLES_PER_POD = 16
# Only these show that a pod exists now. An Event can outlive its pod, and a restart is announced late.
_SHOW_A_POD = frozenset(
    {"found_ready", "found_unready", "pod_ready", "pod_unready", "blocked", "never_ready", "failing", "failed"}
)
_REASON_OF_CAUSE: dict[str | None, Reason] = {
    "readiness_probe": "readiness_probe",
    "readiness_gate": "readiness_gate",
    "node_controller": "node",
}
_REASON_OF_KIND: dict[str, Reason] = {"flapping": "flapping", "errored": "probe_errored", "stalled": "probe_stalled"}
_REASON_OF_KIND |= {conditions.BLOCKED[reason]: reason for reason in REASONS if reason in conditions.BLOCKED}
_RANK = {reason: rank for rank, reason in enumerate(REASONS)}


def workload_name(workload: str | None, pod: str | None) -> str:
    return workload or f"Pod/{pod}"


def workload_key(namespace: str | None, workload: str | None, pod: str | None) -> str:
    return f"{namespace}/{workload_name(workload, pod)}"


class ClusterHealth:
    """Messages are its largest part, so a user that shows none can do without them."""

    def __init__(self, state: HealthState, *, keeps_messages: bool = True) -> None:
        self.state = state
        self._keeps_messages = keeps_messages
        self.workloads = state.workloads
        self.nodes = state.nodes
        self._workload_of = {uid: key for key, workload in state.workloads.items() for uid in workload.pods}
        self._uids_on: dict[str, dict[str, None]] = {}
        for workload in state.workloads.values():
            for uid, pod in workload.pods.items():
                pod.node = _shared(pod.node)
                pod.revision = _shared(pod.revision)
                if pod.node:
                    self._uids_on.setdefault(pod.node, {})[uid] = None
        self.dropped = 0
        self._touched: set[str] | None = None  # Few users need it, so it begins with the first `take_touched`.

    @property
    def pod_count(self) -> int:
        return len(self._workload_of)

    @property
    def node_count(self) -> int:
        """Those that have a pod."""
        return len(self._uids_on)

    def take_dropped(self) -> int:
        dropped = self.dropped
        self.dropped = 0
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

    def problem_of(self, pod: PodHealth, now: float) -> Trouble | None:
        """A pod has one reason at a time, the most specific."""
        node = self.nodes.get(pod.node or "")
        found = None
        if node and node.not_ready_since is not None:
            found = Trouble("node_not_ready", "node", node.not_ready_since, 0, message=node.message)
        for trouble in pod.troubles:
            if trouble.reason and trouble.due_at <= now:
                if found is None or _RANK[trouble.reason] < _RANK[found.reason or "node"]:
                    found = trouble
        return found

    def take_changes(self, now: float) -> tuple[dict[str, float], dict[str, float]]:
        """The workloads and the nodes whose problems may have changed since the last call."""
        state = self.state
        for uid in [uid for uid, due_at in state.due_at.items() if due_at <= now]:
            del state.due_at[uid]
            key = self._workload_of[uid]
            self._note_change(key, self.workloads[key].pods[uid], 0)
        changed = state.changed_workloads, state.changed_nodes
        state.changed_workloads = {}
        state.changed_nodes = {}
        return changed

    def take_touched(self, now: float) -> set[str]:
        """The workloads of `take_changes`, for a second user. At the first call, they are all."""
        touched = set(self.workloads) if self._touched is None else self._touched
        self._touched = set()
        return touched | {self._workload_of[uid] for uid, due_at in self.state.due_at.items() if due_at <= now}

    def apply(self, change: Change) -> None:
        uid = change.pod_uid
        at = change.time.timestamp()
        if uid is None:
            self._apply_to_node(change, at)
            return
        pod = self.pod(uid)
        if change.node is None and pod and pod.node:
            return  # It is about the time before the pod was scheduled, and has come late.
        has_left_the_queue = change.kind == "unblocked" and change.node is None
        if change.terminating or change.kind in conditions.POD_ENDS or change.cause == "finished" or has_left_the_queue:
            self._remove(uid, at)
            return
        if pod is None and (change.kind not in _SHOW_A_POD or _is_only_an_event(change)):
            return
        if pod := self._place(uid, pod, change):
            key = self._workload_of[uid]
            self._follow_readiness(self.workloads[key], pod, change)
            _follow_failures(pod, change, change.message if self._keeps_messages else None)
            recovered_at = _end_troubles(pod, change)
            self._begin_trouble(uid, pod, change)
            self._note_change(key, pod, recovered_at)

    def _place(self, uid: str, pod: PodHealth | None, change: Change) -> PodHealth | None:
        """Adds the pod to its workload and its node. Either may become known only with a later change."""
        key = workload_key(change.namespace, change.workload, change.pod)
        if pod and pod.node == change.node and (change.workload is None or self._workload_of[uid] == key):
            pod.revision = pod.revision or change.workload_revision
            return pod
        if pod is None and self.pod_count >= MAX_PODS:
            self.dropped += 1
            return None
        self._remove(uid, 0)
        since = conditions.began_at(change)
        key = sys.intern(key)
        if pod is None or pod.node is None:
            pod = PodHealth(change.pod or "", None, None, since, changed_at=since)
        pod.node = _shared(change.node)
        pod.revision = _shared(change.workload_revision)
        if key not in self.workloads:
            name = workload_name(change.workload, change.pod)
            self.workloads[key] = WorkloadHealth(change.namespace or "", name, down_since=since)
        self.workloads[key].pods[uid] = pod
        self._workload_of[uid] = key
        _count_ready(self.workloads[key], int(pod.ready), since)
        if pod.node:
            self.nodes.setdefault(pod.node, NodeHealth())
            self._uids_on.setdefault(pod.node, {})[uid] = None
        return pod

    def _remove(self, uid: str, at: float) -> None:
        key = self._workload_of.pop(uid, None)
        if key is None:
            return
        workload = self.workloads[key]
        pod = workload.pods.pop(uid)
        self.state.due_at.pop(uid, None)
        _count_ready(workload, -int(pod.ready), at)
        if not workload.pods:
            del self.workloads[key]
        if pod.node:
            del self._uids_on[pod.node][uid]
            self._forget_if_empty(pod.node)
        self._note_change(key, pod, 0 if pod.ready else at)

    def _follow_readiness(self, workload: WorkloadHealth, pod: PodHealth, change: Change) -> None:
        pod.probed |= bool(change.probed) or change.probe == "readiness"
        if change.kind not in ("found_ready", "found_unready", "pod_ready", "pod_unready"):
            return
        was_ready = pod.ready
        pod.ready = change.kind.endswith("_ready")
        pod.changed_at = conditions.began_at(change)
        _count_ready(workload, pod.ready - was_ready, pod.changed_at)
        if change.kind != "found_unready":
            pod.has_been_ready = True
            return
        # It has changed since its containers started, so it was ready in between.
        pod.has_been_ready |= (change.running_seconds or 0) > (change.duration_seconds or 0) + 1
        if workload.down_since is not None:
            workload.down_since = max(workload.down_since, pod.changed_at)

    def _begin_trouble(self, uid: str, pod: PodHealth, change: Change) -> None:
        kind = conditions.begins(change)
        if change.kind == "failed" and change.probe == "readiness":  # The pod may already be unready for a restart.
            for trouble in pod.troubles:
                if trouble.kind == "unready" and trouble.reason is None:
                    trouble.reason = "readiness_probe"
        if kind is None or not (kind in _REASON_OF_KIND or kind in ("unready", "never_ready")):
            return
        since = conditions.began_at(change)
        trouble = Trouble(kind, _REASON_OF_KIND.get(kind), since, 0, change.container, change.probe, change.presumed)
        if self._keeps_messages:
            trouble.message = change.message or "; ".join(change.evidence) or None
        if kind == "unready":
            trouble.reason = _REASON_OF_CAUSE.get(change.cause)
        elif kind == "never_ready":
            trouble.reason = _REASON_OF_CAUSE.get(change.cause, "readiness_probe")
            trouble.since = change.time.timestamp() - (change.running_seconds or 0)
        has_never_been_ready = kind == "never_ready" or (change.kind == "found_unready" and not pod.has_been_ready)
        if has_never_been_ready and trouble.reason != "node":
            trouble.due_at = change.time.timestamp() - (change.running_seconds or 0) + FIRST_MINUTE
        same = [each for each in pod.troubles if each.kind == kind and conditions.is_within(each, change)]
        if same and kind == "never_ready":  # The container has restarted, and has still not passed.
            trouble.since = same[0].since
            trouble.due_at = same[0].due_at
        others = [each for each in pod.troubles if each not in same]
        pod.troubles = (*others, trouble)[-MAX_TROUBLES_PER_POD:]
        if trouble.due_at:
            self.state.due_at[uid] = trouble.due_at

    def _apply_to_node(self, change: Change, at: float) -> None:
        name = change.node or ""
        node = self.nodes.setdefault(name, NodeHealth())
        was_down = node.not_ready_since is not None
        if change.kind == "node_not_ready":
            node.not_ready_since = at
            node.message = change.message
        elif change.kind == "node_silent":
            node.silent_since = at
        if "node_not_ready" in conditions.ends(change):
            node.not_ready_since = node.message = None
        if "node_silent" in conditions.ends(change):
            node.silent_since = None
        if was_down != (node.not_ready_since is not None):
            self.state.changed_nodes[name] = at if was_down else 0
            for key, pod in self.pods_on(name):
                self._note_change(key, pod, at if was_down else 0)
        self._forget_if_empty(name)

    def _forget_if_empty(self, name: str) -> None:
        if not self._uids_on.get(name):
            self._uids_on.pop(name, None)
            if self.nodes[name] == NodeHealth():
                del self.nodes[name]

    def _note_change(self, key: str, pod: PodHealth, recovered_at: float) -> None:
        workloads = self.state.changed_workloads
        nodes = self.state.changed_nodes
        workloads[key] = max(workloads.get(key, 0), recovered_at)
        if self._touched is not None:
            self._touched.add(key)
        if pod.node:
            nodes[pod.node] = max(nodes.get(pod.node, 0), recovered_at)


def _shared(text: str | None) -> str | None:
    return sys.intern(text) if text else None


def _is_only_an_event(change: Change) -> bool:
    return change.kind != "blocked" and change.evidence == ("Event",)


def _count_ready(workload: WorkloadHealth, more: int, at: float) -> None:
    workload.ready += more
    if workload.ready:
        workload.down_since = None
    elif more:
        workload.down_since = at


def _follow_failures(pod: PodHealth, change: Change, message: str | None) -> None:
    if change.kind == "pod_ready" or (change.probe == "readiness" and change.kind in ("passed", "recovered")):
        pod.failure = None
    elif change.probe == "readiness" and change.kind in ("failing", "failed", "never_ready", "cause_changed"):
        # An Event gives no end to its run, so one that is older than the pod's last change is of an earlier run.
        at = max(change.time.timestamp(), pod.changed_at if _is_only_an_event(change) else 0)
        if pod.failure is None:
            pod.failure = Failure(at, change.container, None, None)
        pod.failure.failure_class = pod.failure.failure_class or _shared(change.failure_class)
        if message:
            pod.failure.container = change.container
            pod.failure.message = message


def _end_troubles(pod: PodHealth, change: Change) -> float:
    """Returns when the pod recovered, or 0. A loop is known to be over only long after the pod became ready."""
    kinds = conditions.ends(change)
    ended = [each for each in pod.troubles if each.kind in kinds and conditions.is_within(each, change)]
    pod.troubles = tuple(each for each in pod.troubles if each not in ended)
    if not ended or change.kind in ("settled", "recovered"):
        return 0
    if pod.ready and pod.changed_at > max(each.since for each in ended):
        return pod.changed_at
    return change.time.timestamp()
