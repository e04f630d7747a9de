"""Follows the pods of each node that has no agent, from the API server alone.

Each such node gets the same node machine as an agent runs, so its changes have the same form, with less detail. The
machines of a whole cluster would take gigabytes. So each is kept compressed, and is opened only for a visit: when it
has news, and then at longer and longer intervals. The fewer nodes there are, the shorter those stay.
"""

import math
import uuid
import zlib
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec import msgpack

from probewatch.contracts.batches import Batch
from probewatch.core import observations
from probewatch.core.node.machine import NodeMachine
from probewatch.core.node.state import NodeState
from probewatch.core.pods import PodView
from probewatch.core.schedule import Schedule
from probewatch.runtime import metrics
from probewatch.sources.api_server.watch_lines import log_skipped
from probewatch.sources.values import MALFORMED, describe

FIRST_INTERVAL = 3.5  # A machine holds a report of status for 3 s, to see whether the kubelet has restarted.
LONGEST_INTERVAL = 120.0  # The ledger takes a longer pause than 180 s for an outage of the collector.
QUIET_VISITS_PER_SECOND = 40
MAX_UNREAD = 1000  # Only an outage of Kafka lets so many reports of one node wait.
_POD = msgpack.Decoder(PodView)
_STATE = msgpack.Decoder(NodeState)


@dataclass(slots=True)
class _Node:
    began_at: float
    packed: bytes | None = None
    # Each of these makes an observation. Until then it holds its pods packed.
    unread: list[Callable[[], observations.Observation]] = field(default_factory=list)
    interval: float = FIRST_INTERVAL
    alive_at: float | None = None  # Proofs come every few seconds, and only the latest matters.

    def queue_proof(self) -> None:
        if self.alive_at is not None:
            self.unread.append(partial(observations.PodsAlive, self.alive_at))
            self.alive_at = None


class AgentlessNodes:
    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._nodes: dict[str, _Node] = {}
        self._with_news = OrderedDict[str, float]()  # Each has the time of its oldest news.
        self._visits = Schedule()
        self.overflowed: set[str] = set()  # These have been given up, and must be listed again.

    def keep_only(self, nodes: set[str]) -> None:
        for name in self._nodes.keys() - nodes:
            self._forget(name)

    def listed(self, node: str, pods: list[bytes], at: float) -> None:
        self._nodes.setdefault(node, _Node(at))
        self._receive(node, lambda: observations.PodsListed(at, tuple(map(_POD.decode, pods))), at)

    def seen(self, node: str, pod: bytes, at: float, *, deleted: bool) -> None:
        self._receive(node, lambda: observations.PodSeen(at, _POD.decode(pod), deleted), at)

    def alive(self, node: str, at: float) -> None:
        if node in self._nodes:
            self._nodes[node].alive_at = at

    def lost(self, node: str, at: float, last_proof_at: float | None) -> None:
        self._receive(node, lambda: observations.PodsLost(at, last_proof_at), at, is_news=False)

    def kubelet_started(self, node: str, started_at: float, at: float) -> None:
        self._receive(node, lambda: observations.KubeletStartEvent(at, started_at), at)

    def _receive(
        self, name: str, observation: Callable[[], observations.Observation], at: float, *, is_news: bool = True
    ) -> None:
        node = self._nodes.get(name)
        if node is None:
            return
        node.queue_proof()
        node.unread.append(observation)
        if len(node.unread) > MAX_UNREAD:
            metrics.DROPPED.labels("pod_status").inc(len(node.unread))
            self._forget(name)
            self.overflowed.add(name)
        elif is_news:
            self._with_news.setdefault(name, at)

    def _forget(self, name: str) -> None:
        del self._nodes[name]
        self._with_news.pop(name, None)
        self._visits.set(name, math.inf)

    def reported_until(self, now: float) -> float:
        """All news from before this has been taken."""
        return next(iter(self._with_news.values()), now)

    def has_visits_due(self, now: float) -> bool:
        return bool(self._with_news) or self._visits.next_at <= now

    def take(self, now: float, most_visits: int) -> list[Batch]:
        """Half of the visits are kept for nodes whose interval is over, as they may hold back a change."""
        names: dict[str, bool] = {}
        while self._with_news and len(names) < most_visits // 2:
            names[self._with_news.popitem(last=False)[0]] = True
        while len(names) < most_visits and (due := self._visits.take_due(now)) is not None:
            names.setdefault(due, due in self._with_news)
            self._with_news.pop(due, None)
        return list(filter(None, (self._visit(name, now, has_news=has_news) for name, has_news in names.items())))

    def _visit(self, name: str, now: float, *, has_news: bool) -> Batch | None:
        node = self._nodes[name]
        if node.packed is None:
            machine = NodeMachine.begin(self._cluster, name, uuid.uuid4().hex[:16], node.began_at, "collector")
        else:
            machine = NodeMachine(_STATE.decode(zlib.decompress(node.packed)))
        node.queue_proof()
        unread = node.unread
        node.unread = []
        for observation in unread:
            try:
                machine.observe(observation())
            except MALFORMED as error:
                log_skipped(describe(error))
        machine.observe(observations.Clock(now))
        batch = machine.take_batch()
        node.packed = zlib.compress(msgpack.encode(machine.state), 1)
        longest = min(max(1, len(self._nodes) / QUIET_VISITS_PER_SECOND), LONGEST_INTERVAL)
        node.interval = min(FIRST_INTERVAL if has_news else 4 * node.interval, longest)
        self._visits.set(name, now + node.interval)
        return batch
