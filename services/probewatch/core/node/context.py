"""A node's state together with what has been found and not yet taken."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from probewatch.contracts.batches import Count, PodName, Transition
from probewatch.core.node.state import Container, NodeState, Pod, Probe

MAX_PODS = 4096
REMEMBERED = 16  # container IDs, kills and verdicts of one pod


def remember(items: list[Any], item: object) -> None:
    items.append(item)
    del items[:-REMEMBERED]


class Node:
    def __init__(self, state: NodeState) -> None:
        self.state = state
        self.sources = state.sources
        self.transitions: list[Transition] = []
        self.counts: list[Count] = []
        self.mentioned: dict[str, PodName] = {}
        self.touched: set[str] = set()  # pods whose readiness answer may have changed

    def emit(self, kind: str, time: float, pod: Pod | None = None, **details: Any) -> None:
        if pod:
            self.mention(pod)
            self.touched.add(pod.uid)
            details |= {"pod_uid": pod.uid, "terminating": pod.terminating}
        for name in ("duration_seconds", "time_error_seconds"):
            if details.get(name) is not None:
                details[name] = round(max(0, details[name]), 3)
        self.transitions.append(Transition(kind=kind, time=round(time, 3), **details))

    def mention(self, pod: Pod) -> None:
        workload, labels = (pod.view.workload, pod.view.labels) if pod.view else (None, {})
        self.mentioned[pod.uid] = PodName(
            namespace=pod.namespace, name=pod.name, workload=workload, labels=labels or None
        )

    def pod(self, uid: str, namespace: str, name: str, covered_from: float) -> Pod | None:
        """Finds the pod or begins to follow it. None when the table is full."""
        state = self.state
        if uid not in state.pods:
            if len(state.pods) >= MAX_PODS:
                return None
            state.pods[uid] = Pod(uid, namespace, name, covered_from, state.now)
            holder = self.pod_named(f"{namespace}/{name}")
            if holder is None or holder.view is None or holder.gone_at is not None:
                state.uid_by_name[f"{namespace}/{name}"] = uid
        return state.pods[uid]

    def pod_named(self, name: str) -> Pod | None:
        return self.state.pods.get(self.state.uid_by_name.get(name, ""))

    def subject(self, pod: Pod, container_name: str, kind: str) -> "Subject":
        container = pod.containers.get(container_name)
        if container is None:
            container = pod.containers[container_name] = Container(container_name)
        if kind not in container.probes:
            container.probes[kind] = Probe(kind, pod.covered_from, self.state.now)
        return Subject(self, pod, container, container.probes[kind])

    def subjects(self, pod: Pod | None = None, kind: str | None = None) -> Iterator["Subject"]:
        for each in [pod] if pod else self.state.pods.values():
            for container in each.containers.values():
                for probe in container.probes.values():
                    if kind in (None, probe.kind):
                        yield Subject(self, each, container, probe)

    @property
    def status_is_current(self) -> bool:
        return self.sources.pods_live and self.state.now >= self.sources.pods_settle_at


class Subject(NamedTuple):
    """One probe in its place."""

    node: Node
    pod: Pod
    container: Container
    probe: Probe

    def emit(self, kind: str, time: float, **details: Any) -> None:
        spec = self.probe.spec
        self.node.emit(
            kind,
            time,
            self.pod,
            container=self.container.name,
            probe=self.probe.kind,
            threshold=spec.threshold if spec else None,
            container_id=self.container.id,
            image=self.container.image,
            **details,
        )

    def emit_run(self, kind: str, time: float, **details: Any) -> None:
        """Emits with what is known of the present run of failures."""
        if run := self.probe.run:
            known = {"episode_id": run.episode_id, "failures": run.failures, "exact": run.exact}
            details = known | {"message": run.message, "failure_class": run.failure_class} | details
        self.emit(kind, time, **details)
