"""Does the agents' and the collector's work for a stream of inputs, recorded or live."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from probewatch.contracts.batches import Batch, Transition
from probewatch.contracts.vocabulary import BatchSource
from probewatch.core import observations as seen
from probewatch.core.event_batches import EventBatcher
from probewatch.core.node.machine import NodeMachine
from probewatch.core.pods import PodView
from probewatch.core.workloads.cluster_wide import EVENTS, ClusterWide
from probewatch.core.workloads.views import ControllersSeen
from probewatch.sources.api_server.events import KubeletStart, PodEvent
from probewatch.sources.api_server.nodes import NodesSeen
from probewatch.sources.api_server.watch_lines import EventsSeen
from probewatch.sources.inputs import Input


class Batching:
    """`kubelet_node` is the node that log lines and scrapes are about. `awaited` is that of `ClusterWide`."""

    def __init__(self, cluster: str, epoch: str, kubelet_node: str | None, awaited: Iterable[str] = ()) -> None:
        self._cluster = cluster
        self._epoch = epoch
        self._kubelet_node = kubelet_node
        self._machines: dict[str, NodeMachine] = {}
        self._events = EventBatcher(cluster, epoch)
        self._event_nodes: set[str] = set()
        self._cluster_wide = ClusterWide(self._events, awaited)
        self._pods_listed_at: float | None = None
        self._now = self._ticked_at = 0.0

    def feed(self, item: Input) -> list[Batch]:
        self._now = max(self._now, item.at)
        touched: list[NodeMachine] = []
        if isinstance(item, EventsSeen):
            self._feed_events(item)
        elif isinstance(item, NodesSeen):
            self._feed_nodes(item)
        elif isinstance(item, ControllersSeen):
            self._cluster_wide.controllers_seen(item)
        else:
            touched = self._feed_observation(item)
        if self._now - self._ticked_at >= 1:
            self._ticked_at = self._now
            touched = list(self._machines.values())
            for machine in touched:
                machine.observe(seen.Clock(self._now))
            self._cluster_wide.report(self._now)
        return [*filter(None, (machine.take_batch() for machine in touched)), *self._events.take()]

    def follow(self, nodes: Iterable[str], at: float) -> None:
        """The next list of pods is then also about these nodes, even if they have no pod left."""
        for node in nodes:
            self._machine(node, at)

    def note_well_pods(self, pods: Sequence[PodView], at: float) -> None:
        """They need no node machine, but their nodes are seen, and their workloads have got pods."""
        self.follow({pod.node: None for pod in pods}, at)
        for pod in pods:
            self._cluster_wide.observe(seen.PodSeen(at, pod))

    def forget(self, node: str) -> None:
        """A process that runs for months would otherwise keep every node that an autoscaler has removed."""
        self._machines.pop(node, None)
        self._event_nodes.discard(node)

    def heartbeats(self, sight: seen.Sight, now: float) -> list[Batch]:
        """The collector's, and the agent's if a kubelet is followed."""
        self._events.add_sight(sight, now)
        agent = self._machines.get(self._kubelet_node or "")
        of_agent = agent.take_batch(even_empty=True) if agent else None
        return [*filter(None, [of_agent]), *self._events.take()]

    def needs_throttling(self) -> bool:
        machine = self._machines.get(self._kubelet_node or "")
        return machine is not None and machine.needs_throttling()

    def finish(self) -> list[Batch]:
        batches = list(filter(None, (machine.take_batch(closing=True) for machine in self._machines.values())))
        self._cluster_wide.report(self._now)
        for node in sorted(self._event_nodes | self._machines.keys()):
            self._events.batch_for(node, self._now).end = True
        return batches + self._events.take()

    def _feed_events(self, item: EventsSeen) -> None:
        for event in item.events:
            if isinstance(event, PodEvent):
                node = event.node or self._kubelet_node or ""
                self._event_nodes.add(node)
                self._events.add(node, event.pod, event.report, item.at)
            elif not isinstance(event, KubeletStart):
                self._cluster_wide.receive(event, item.at)
            elif event.node in self._machines:
                self._machines[event.node].observe(seen.KubeletStartEvent(item.at, event.at))
        self._cluster_wide.heard_of(EVENTS)
        self._events.heartbeat(item.at)

    def _feed_nodes(self, item: NodesSeen) -> None:
        for node in item.nodes:
            if node.is_ready is not None:
                self._events.add_transition(node.name, node.transition(item.at), at=item.at)
        if item.deleted:
            self._events.add_transition(item.deleted, Transition(kind="node_deleted", time=item.at))

    def _feed_observation(self, item: seen.Observation) -> list[NodeMachine]:
        if isinstance(item, seen.PodsListed):
            by_node: dict[str, list[PodView]] = {node: [] for node in self._machines}
            for pod in filter(lambda pod: pod.node, item.pods):
                by_node.setdefault(pod.node, []).append(pod)
            for node, pods in by_node.items():
                self._machine(node, item.at).observe(replace(item, pods=tuple(pods)))
            self._cluster_wide.observe(item)
            self._pods_listed_at = item.at
            return list(self._machines.values())
        if isinstance(item, seen.PodSeen):
            self._cluster_wide.observe(item)
            machines = [self._machine(item.pod.node, item.at)] if item.pod.node else []
        elif isinstance(item, seen.PodsLost | seen.PodsAlive | seen.Clock) or self._kubelet_node is None:
            machines = list(self._machines.values())
        else:
            machines = [self._machine(self._kubelet_node, item.at)]
        for machine in machines:
            machine.observe(item)
        return machines

    def _machine(self, node: str, at: float) -> NodeMachine:
        if node not in self._machines:
            source: BatchSource = "agent" if node == self._kubelet_node else "collector"
            machine = NodeMachine.begin(self._cluster, node, f"{self._epoch}-pods", at, source)
            if self._pods_listed_at is not None:
                machine.observe(seen.PodsListed(at, ()))
            self._machines[node] = machine
        return self._machines[node]
