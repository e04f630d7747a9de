"""The collector: reports Events, Nodes, workloads and waiting pods, and follows the pods of nodes with no agent.

It takes an agent for missing only while it is itself up to date with the `readiness` topic, so a Kafka outage does
not make it watch every node.
"""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.kafka.snapshots import Snapshots
from probewatch.adapters.kubernetes.api import Api, find_credentials
from probewatch.collector.agentless_nodes import AgentlessNodes
from probewatch.collector.exported_events import follow_topic
from probewatch.collector.pod_watches import PodWatches
from probewatch.contracts.batches import Transition
from probewatch.core.event_batches import EventBatcher
from probewatch.core.observations import PodSeen, PodsListed, Sight
from probewatch.core.workloads.cluster_wide import EVENTS, PODS, ClusterWide
from probewatch.core.workloads.views import KINDS
from probewatch.errors import ProbewatchError, RefusedError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.sources.api_server.events import KubeletStart, PodEvent
from probewatch.sources.api_server.nodes import NodesSeen, nodes_seen
from probewatch.sources.api_server.watch_lines import EventsSeen, events_seen, log_skipped, pod_observation
from probewatch.sources.api_server.watching import Watch, watch_events, watch_nodes, watch_pods_that_do_not_run
from probewatch.sources.api_server.workload_watches import WorkloadWatches
from probewatch.sources.api_server.workloads import workloads_seen
from probewatch.sources.values import MALFORMED, Json, describe

log = logging.getLogger("probewatch")
MAX_UNSENT = 20_000  # Past this many, the Event watch waits for Kafka, and the API server keeps the rest.
VISITS_AT_ONCE = 100
HEARTBEAT_EVERY = 4.0


class Collector:
    def __init__(self, settings: Settings, producer: Producer, api: Api | None) -> None:
        self._settings = settings
        self._producer = producer
        self._batcher = EventBatcher(settings.cluster, uuid.uuid4().hex[:16])
        self._agentless = AgentlessNodes(settings.cluster)
        self._pod_watches = PodWatches(api, settings.labels, self._agentless) if api else None
        self._workload_watches = WorkloadWatches(api, None) if api else None
        self._cluster_wide = ClusterWide(self._batcher, [PODS, *KINDS, *([] if settings.events_topic else [EVENTS])])
        self._nodes: set[str] | None = None
        self._reported_nodes: dict[str, tuple[bool, object]] = {}  # Each has its readiness and its annotations.
        self._node_snapshots = Snapshots(settings, producer, "service-state", f"nodes:{settings.cluster}")
        self._saved_nodes = set[str]()
        self._nodes_position = 0
        self._agents: dict[str, float] = {}
        self._agents_follower = Follower(
            settings,
            "readiness",
            self._note_agents,
            since=time.time() - settings.agent_timeout,
            dependency=Dependency("kafka_readiness"),
        )
        self._agents_follower.on_connect = self._note_connection
        self._agents_trusted_from: float | None = None
        self._has_chosen_nodes = False
        self._watches: list[Watch] = []  # The heartbeat vouches for these, and for those of pods.
        self._heartbeat_at = 0.0
        self._unsent = 0
        self._events_live = False
        self._sending = asyncio.Lock()

    async def follow_events(self, api: Api) -> None:
        async for line in watch_events(api).lines(fatal=(RefusedError,)):
            self._events_live = line["type"] != "DISCONNECTED"
            self._receive(events_seen(line, log_skipped))
            if self._unsent > MAX_UNSENT:
                await self._flush()

    async def deliver(self, seen: EventsSeen) -> None:
        self._receive(seen)
        await self._flush()

    async def follow_nodes(self, api: Api) -> None:
        async for line in self._vouch_for(watch_nodes(api)).lines(fatal=(RefusedError,)):
            seen = nodes_seen(line, log_skipped)
            self._report_conditions(seen)
            if self._nodes is None and line["type"] == "LISTED":
                before = await self._load_nodes()
            else:
                before = self._nodes or set()
            match line["type"]:
                case "LISTED":
                    self._nodes = {node["metadata"]["name"] for node in line["items"]}
                    before = before | self._agents.keys()
                case "ADDED":
                    self._nodes = before | {line["object"]["metadata"]["name"]}
                case "DELETED":
                    self._nodes = before - {line["object"]["metadata"]["name"]}
                case _:
                    continue
            for node in sorted(before - self._nodes):
                self._agents.pop(node, None)
                self._reported_nodes.pop(node, None)
                self._batcher.add_transition(node, Transition(kind="node_deleted", time=line["at"]))

    def _report_conditions(self, seen: NodesSeen) -> None:
        """After a start it reports every Node, and the ledger drops what is no news."""
        for node in seen.nodes:
            if node.is_ready is not None and (node.is_ready, node.annotations) != self._reported_nodes.get(node.name):
                self._reported_nodes[node.name] = (node.is_ready, node.annotations)
                self._batcher.add_transition(node.name, node.transition(seen.at), at=seen.at)

    async def follow_workloads(self) -> None:
        def receive(line: Json) -> None:
            try:
                self._cluster_wide.controllers_seen(workloads_seen(line, self._settings.labels, log_skipped))
            except MALFORMED as error:
                log_skipped(describe(error))

        assert self._workload_watches is not None
        await self._workload_watches.follow(receive, RefusedError)

    async def follow_pods_that_do_not_run(self, api: Api) -> None:
        async for line in self._vouch_for(watch_pods_that_do_not_run(api)).lines(fatal=(RefusedError,)):
            try:
                observation = pod_observation(line, self._settings.labels, log_skipped)
            except MALFORMED as error:
                log_skipped(describe(error))
                continue
            if isinstance(observation, PodsListed | PodSeen):
                self._cluster_wide.observe(observation)
            if self._sending.locked():  # Kafka may be away. Then the API server keeps what is still to come.
                await self._flush()

    async def _load_nodes(self) -> set[str]:
        """The Nodes of the last run, so that one deleted in between is not taken for a silent one."""
        saved = await self._producer.dependency.retry(self._node_snapshots.load)
        self._saved_nodes = set(json.loads(saved.content)) if saved else set()
        self._nodes_position = saved.position if saved else 0
        return self._saved_nodes

    async def _save_nodes(self, nodes: set[str] | None) -> None:
        if nodes is not None and nodes != self._saved_nodes:
            self._saved_nodes = nodes
            self._nodes_position = self._nodes_position + 1
            await self._node_snapshots.save(self._nodes_position, json.dumps(sorted(nodes)).encode())

    async def follow_agents(self) -> None:
        await self._agents_follower.run()

    async def _note_agents(self, records: list[Stored]) -> None:
        """An agent's snapshots are its heartbeat. Only their keys and times are read."""
        prefix = f"{self._settings.cluster}/".encode()
        for record in records:
            if record.key and record.key.startswith(prefix):
                self._agents[record.key[len(prefix) :].decode(errors="replace")] = record.time

    def _note_connection(self) -> None:
        """After an outage of Kafka the agents need time to come back."""
        is_first = self._agents_trusted_from is None
        self._agents_trusted_from = 0 if is_first else time.time() + self._settings.agent_timeout

    def _vouch_for(self, watch: Watch) -> Watch:
        self._watches.append(watch)
        return watch

    def _add_heartbeat(self, now: float) -> None:
        is_due = abs(now - self._heartbeat_at) >= HEARTBEAT_EVERY
        if not (is_due and self._pod_watches and self._workload_watches):
            return
        self._heartbeat_at = now
        sights = [watch.sight for watch in self._watches] + self._pod_watches.sights()
        sights += self._workload_watches.sights()
        # Until it knows which nodes have no agent, it does not watch their pods.
        sights.append(Sight(self._agentless.reported_until(now) if self._has_chosen_nodes else 0))
        self._batcher.add_sight(Sight.of_all(sights), now)

    async def keep_sending(self) -> None:
        try:
            while True:
                self._cluster_wide.report(time.time())
                for dropped in self._cluster_wide.dropped:
                    metrics.report_dropped(dropped)
                self._add_heartbeat(time.time())
                self._update_agentless_nodes()
                if self._events_live:
                    self._batcher.heartbeat(time.time())
                nodes = self._nodes
                next_round_at = time.time() + 1
                await self._flush()
                await self._save_nodes(nodes)
                while self._agentless.has_visits_due(time.time()) and time.time() < next_round_at:
                    await asyncio.sleep(0)
                    await self._flush()
                await asyncio.sleep(next_round_at - time.time())
        finally:
            if self._pod_watches:
                self._pod_watches.follow_only(set(), time.time())

    def _update_agentless_nodes(self) -> None:
        known_at = self._agents_follower.known_until
        knows_the_agents = time.time() - known_at < 5 and known_at >= (self._agents_trusted_from or 0)
        if self._pod_watches and self._nodes is not None and knows_the_agents:
            self._has_chosen_nodes = True
            overdue = known_at - self._settings.agent_timeout
            self._agents = {node: heard_at for node, heard_at in self._agents.items() if heard_at > overdue}
            # A node that has been given up is left out for one round, so that it is then listed anew.
            agentless = self._nodes - self._agents.keys() - self._agentless.overflowed
            self._agentless.overflowed.clear()
            self._agentless.keep_only(agentless)
            self._pod_watches.follow_only(agentless, time.time())

    def _receive(self, seen: EventsSeen) -> None:
        for event in seen.events:
            if isinstance(event, PodEvent):
                self._unsent += 1
                self._batcher.add(event.node, event.pod, event.report, seen.at)
            elif isinstance(event, KubeletStart):
                self._agentless.kubelet_started(event.node, event.at, time.time())
            else:
                self._cluster_wide.receive(event, seen.at)
        self._cluster_wide.heard_of(EVENTS)

    async def _flush(self) -> None:
        async with self._sending:  # Batches must leave in the order of their sequence numbers.
            batches = self._batcher.take() + self._agentless.take(time.time(), VISITS_AT_ONCE)
            self._unsent = 0
            await self._producer.deliver([Message("transitions", batch.key(), batch.encode()) for batch in batches])


def _optional_api(settings: Settings) -> Api | None:
    """With Events from a topic, the collector can run where it has no cluster to ask."""
    try:
        return Api(find_credentials(settings))
    except ProbewatchError as error:
        if settings.kubeconfig or not settings.events_topic:
            raise
        log.warning("Nodes and pods are not followed: %s", error)
        return None


async def run(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        producer = await stack.enter_async_context(Producer(settings))
        api = _optional_api(settings)
        collector = Collector(settings, producer, api)
        work: list[Coroutine[Any, Any, None]] = [collector.keep_sending()]
        if api:
            await stack.enter_async_context(api)
            work += [collector.follow_nodes(api), collector.follow_agents()]
            work += [collector.follow_workloads(), collector.follow_pods_that_do_not_run(api)]
        if settings.events_topic:
            work.append(follow_topic(settings, settings.events_topic, producer, collector.deliver))
        elif api:
            work.append(collector.follow_events(api))
        await together(*work)
