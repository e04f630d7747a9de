"""Stand-ins for agents on a real broker. They report what a test says has happened, and send their heartbeats."""

import asyncio
import threading
import time
from collections import Counter, defaultdict

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.contracts.batches import Batch, PodName, Transition
from probewatch.contracts.records import Details

_FIELDS = {*Details.model_fields, "kind", "pod_uid", "container", "probe"}
_FOUND = {"found_ready": {"kind": "found", "ready": True}, "found_unready": {"kind": "found", "ready": False}}
TRANSITIONS_PER_BATCH = 500


def transition_of(change):
    fields = {name: getattr(change, name) for name in _FIELDS & change.model_fields_set}
    return Transition(time=change.time.timestamp(), **fields | _FOUND.get(change.kind, {}))


def name_of(change):
    return PodName(
        namespace=change.namespace,
        name=change.pod,
        workload=change.workload,
        labels=change.labels,
        revision=change.workload_revision,
    )


class Agents:
    """A node has an agent from the first change on it. `clock_errors` has how far a node's clock is ahead."""

    def __init__(self, settings, heartbeat_every=0.5):
        self.heartbeat_every = heartbeat_every
        self.clock_errors = Counter()
        self.silent = set()
        self._sequences = Counter()
        self._producer = Producer(settings)
        self._sending = asyncio.Lock()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._beating = asyncio.run_coroutine_threadsafe(self._keep_beating(), self._loop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._beating.cancel()
        self._wait_for(self._producer.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    def report(self, *changes):
        """The compactor turns them into changes again, with ids of its own."""
        by_node = defaultdict(list)
        for change in changes:
            by_node[change.cluster, change.node or ""].append(change)
        parts = [
            (place, own[start : start + TRANSITIONS_PER_BATCH])
            for place, own in by_node.items()
            for start in range(0, len(own), TRANSITIONS_PER_BATCH)
        ]
        for start in range(0, len(parts), 200):
            self._wait_for(self._send(parts[start : start + 200]))

    def _wait_for(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(180)

    async def _keep_beating(self):
        while True:
            await asyncio.sleep(self.heartbeat_every)
            await self._send([(place, []) for place in self._sequences if place[1] not in self.silent])

    async def _send(self, parts):
        async with self._sending:
            batches = [self._batch(*place, changes) for place, changes in parts]
            await self._producer.deliver([Message("transitions", each.key(), each.encode()) for each in batches])

    def _batch(self, cluster, node, changes):
        self._sequences[cluster, node] += 1
        return Batch(
            cluster=cluster,
            node=node,
            source="agent",
            epoch="stand-in",
            sequence=self._sequences[cluster, node],
            watermark=time.time() + self.clock_errors[node],
            pods={change.pod_uid: name_of(change) for change in changes if change.pod_uid},
            transitions=[transition_of(change) for change in changes],
        )
