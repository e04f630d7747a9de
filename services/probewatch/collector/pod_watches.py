"""Watches the pods of the nodes that have no agent.

A few such nodes get a watch each, which costs the API server least. Many share one list and watch of all pods, as at a
first start, when no agent has reported yet. Pods are kept packed, to save memory.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import msgpack

from probewatch.adapters.kubernetes.api import Api
from probewatch.collector.agentless_nodes import AgentlessNodes
from probewatch.core.observations import Sight
from probewatch.sources.api_server.pods import parse_pod
from probewatch.sources.api_server.watch_lines import log_skipped
from probewatch.sources.api_server.watching import Watch, always
from probewatch.sources.values import MALFORMED, Json, describe

log = logging.getLogger("probewatch")
MOST_OWN_WATCHES = 50
FEWEST_SHARING = 10  # It is lower, so that a number near the limit does not cause one list of all pods after another.


class PodWatches:
    def __init__(self, api: Api, label_keys: list[str], receiver: AgentlessNodes) -> None:
        self._api = api
        self._label_keys = label_keys
        self._receiver = receiver
        self._nodes: set[str] = set()
        self._own: dict[str, asyncio.Task[None]] = {}
        self._shared: asyncio.Task[None] | None = None
        self._watches: set[Watch] = set()
        # While the shared watch is connected, these are all pods by node and UID, for a node that loses its agent.
        self._all_pods: dict[str, dict[str, bytes]] | None = None

    def follow_only(self, nodes: set[str], now: float) -> None:
        """Raises the error of a watch that has failed."""
        added = nodes - self._nodes
        self._nodes = nodes
        is_shared = len(nodes) > (FEWEST_SHARING if self._shared else MOST_OWN_WATCHES)
        if is_shared and self._shared is None:
            log.info("%d nodes have no agent, so all pods are followed from here", len(nodes))
            self._shared = asyncio.create_task(self._follow_all())
        elif self._shared and not is_shared:
            self._shared.cancel()
            self._shared = None
            self._all_pods = None
        with_own = set() if is_shared else nodes
        for node in self._own.keys() - with_own:
            self._own.pop(node).cancel()
        for node in with_own - self._own.keys():
            log.info("node %s has no agent, so its pods are followed from here", node)
            self._own[node] = asyncio.create_task(self._follow_node(node))
        if self._all_pods is not None:
            for node in added:
                self._receiver.listed(node, list(self._all_pods[node].values()), now)
        for task in filter(None, (self._shared, *self._own.values())):
            if task.done():
                task.result()

    def sights(self) -> list[Sight]:
        return [watch.sight for watch in self._watches]

    @contextmanager
    def _watch(self, selector: str) -> Iterator[Watch]:
        watch = Watch(self._api, "/api/v1/pods", selector, needs_proof=always, reduce=self._pack)
        self._watches.add(watch)
        try:
            yield watch
        finally:
            self._watches.remove(watch)

    def _pack(self, pod: Json) -> Json | None:
        try:
            view = parse_pod(pod, self._label_keys)
        except MALFORMED as error:
            log_skipped(describe(error))
            return None
        return {"node": view.node, "uid": view.uid, "packed": msgpack.encode(view)} if view.node else None

    async def _follow_node(self, node: str) -> None:
        with self._watch(f"spec.nodeName={node}") as watch:
            async for line in watch.lines():
                if line["type"] == "LISTED":
                    self._receiver.listed(node, [pod["packed"] for pod in line.pop("items")], line["at"])
                else:
                    self._pass_on(line, {node})

    async def _follow_all(self) -> None:
        with self._watch("") as watch:
            async for line in watch.lines():
                self._receive_of_all(line)

    def _receive_of_all(self, line: Json) -> None:
        if line["type"] == "LISTED":
            self._all_pods = defaultdict(dict)
            for pod in line.pop("items"):
                self._all_pods[pod["node"]][pod["uid"]] = pod["packed"]
            for node in self._nodes:
                self._receiver.listed(node, list(self._all_pods[node].values()), line["at"])
            return
        if line["type"] == "DISCONNECTED":
            self._all_pods = None
        elif self._all_pods is not None and (pod := line.get("object")):
            _note_pod(self._all_pods, pod, deleted=line["type"] == "DELETED")
        self._pass_on(line, self._nodes)

    def _pass_on(self, line: Json, nodes: set[str]) -> None:
        if pod := line.get("object"):
            if pod["node"] in nodes:
                self._receiver.seen(pod["node"], pod["packed"], line["at"], deleted=line["type"] == "DELETED")
            return
        for node in nodes:
            if line["type"] == "DISCONNECTED":
                self._receiver.lost(node, line["at"], line.get("since"))
            else:
                self._receiver.alive(node, line["at"])


def _note_pod(all_pods: dict[str, dict[str, bytes]], pod: Json, *, deleted: bool) -> None:
    of_node = all_pods[pod["node"]]
    of_node[pod["uid"]] = pod["packed"]
    if deleted:
        del of_node[pod["uid"]]
        if not of_node:
            del all_pods[pod["node"]]
