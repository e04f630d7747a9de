"""The pods that exist now."""

from collections.abc import Iterator
from typing import NamedTuple

from probewatch.contracts.faults import WARNINGS
from probewatch.core.problems.state import PodHealth, WorkloadHealth
from probewatch.core.problems.workloads import problem_in
from probewatch.core.selection import Scope, Selection
from probewatch.history.current_health import CurrentHealth


class LivePod(NamedTuple):
    cluster: str
    namespace: str
    workload: str
    pod: str
    node: str | None
    revision: str | None
    is_ready: bool
    since: float
    reason: str | None  # This is why it is a problem, if it is one.
    may_be_serving: bool
    is_unseen: bool  # Its node is not being seen, so it may have changed.


def live_pods(present: CurrentHealth, selection: Selection) -> Iterator[LivePod]:
    health = present.health
    scope = Scope(selection.namespace, selection.workload)
    pairs: Iterator[tuple[WorkloadHealth, PodHealth]]
    if selection.node is not None:
        on_node = ((health.workloads[key], pod) for key, pod in health.pods_on(selection.node))
        pairs = (pair for pair in on_node if scope.has(pair[0].namespace, pair[0].name))
    else:
        workloads = scope.workloads_of(health).values()
        pairs = ((workload, pod) for workload in workloads for pod in workload.pods.values())
    return (live_pod(present, workload, pod) for workload, pod in pairs if selection.pod in (None, pod.name))


def live_pod(present: CurrentHealth, workload: WorkloadHealth, pod: PodHealth) -> LivePod:
    trouble = problem_in(present.health, workload, pod, present.assessment.now)
    watcher = present.health.watcher_of(pod.node)
    return LivePod(
        cluster=present.cluster,
        namespace=workload.namespace,
        workload=workload.name,
        pod=pod.name,
        node=pod.node,
        revision=pod.revision,
        is_ready=bool(pod.ready),
        since=trouble.since if trouble else pod.changed_at,
        reason=trouble.reason if trouble else None,
        may_be_serving=trouble is not None and trouble.kind in WARNINGS,
        is_unseen=bool(present.health.node_trouble(pod.node, "node_silent") or (watcher and watcher.unseen_since)),
    )
