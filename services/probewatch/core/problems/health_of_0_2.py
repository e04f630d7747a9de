"""Opens the health that 0.2.0 saved in the correlator's, the alerter's and the history's snapshots."""

from msgspec import Struct, structs

from probewatch.contracts.states import Failure, NodeRecord, Trouble
from probewatch.core.problems.state import HealthState, PodHealth, WorkloadHealth


class _Trouble(Struct, array_like=True):
    kind: str
    reason: str | None
    since: float
    due_at: float
    container: str | None = None
    probe: str | None = None
    presumed: bool = False
    message: str | None = None


class _Failure(Struct, array_like=True):
    began_at: float
    container: str | None
    failure_class: str | None
    message: str | None


class _Pod(Struct, array_like=True):
    name: str
    node: str | None
    revision: str | None
    first_seen_at: float
    ready: bool = False
    changed_at: float = 0
    has_been_ready: bool = False
    probed: bool = False
    failure: _Failure | None = None
    troubles: tuple[_Trouble, ...] = ()


class _Workload(Struct):
    namespace: str
    name: str
    pods: dict[str, _Pod] = {}
    ready: int = 0
    down_since: float | None = None


class _Node(Struct):
    not_ready_since: float | None = None
    message: str | None = None
    silent_since: float | None = None


class OldHealth(Struct):
    workloads: dict[str, _Workload] = {}
    nodes: dict[str, _Node] = {}
    changed_workloads: dict[str, float] = {}
    changed_nodes: dict[str, float] = {}
    due_at: dict[str, float] = {}

    def converted(self, cluster: str) -> HealthState:
        workloads = {key: _workload(each) for key, each in self.workloads.items()}
        nodes = {name: _node(cluster, name, each) for name, each in self.nodes.items()}
        return HealthState(
            workloads,
            nodes,
            changed_workloads=self.changed_workloads,
            changed_nodes=self.changed_nodes,
            due_at=self.due_at,
        )


def _workload(old: _Workload) -> WorkloadHealth:
    pods = {uid: _pod(each) for uid, each in old.pods.items()}
    return WorkloadHealth(old.namespace, old.name, pods, old.ready, old.down_since)


def _pod(old: _Pod) -> PodHealth:
    failure = old.failure
    return PodHealth(
        name=old.name,
        node=old.node,
        revision=old.revision,
        first_seen_at=max(0, old.first_seen_at),
        ready=old.ready,
        changed_at=max(0, old.changed_at),
        has_been_ready=old.has_been_ready,
        probed=old.probed,
        failure=Failure(*structs.astuple(failure)) if failure else None,
        troubles=tuple(map(_trouble, old.troubles)),
    )


def _trouble(old: _Trouble) -> Trouble:
    since = max(0, old.since)
    return Trouble(
        old.kind,
        since=since,
        changed_at=since,
        learnt_at=since,
        reason=old.reason,
        due_at=max(0, old.due_at),
        container=old.container,
        probe=old.probe,
        presumed=old.presumed,
        message=old.message,
    )


def _node(cluster: str, name: str, old: _Node) -> NodeRecord:
    troubles = []
    if old.not_ready_since is not None:
        troubles.append(_Trouble("node_not_ready", "node", old.not_ready_since, 0, message=old.message))
    if old.silent_since is not None:
        troubles.append(_Trouble("node_silent", None, old.silent_since, 0))
    return NodeRecord(cluster=cluster, node=name, troubles=tuple(map(_trouble, troubles)))
