"""Copies the states of this worker's clusters from `states`, which is split by node, to `cluster-changes`.

It saves nothing. Each run first claims its worker's folds, and then gives them every state. A run ends when the worker
gets other partitions, or when a fold no longer listens to it.
"""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from itertools import chain

from msgspec import json

from probewatch.adapters.kafka.producer import Message, Producer, partition_of
from probewatch.adapters.kafka.states import StateReader
from probewatch.contracts.bundles import ForwardedState, StateBundle
from probewatch.contracts.states import Update
from probewatch.core.incidents.correlation import REVIEW_EVERY
from probewatch.core.incidents.fold import IncidentFold
from probewatch.runtime.service import together
from probewatch.settings import Settings

BUNDLE_BYTES = 200_000  # The stream queues a few thousand records, whatever their size.
MOST_UNFOLDED = 50  # The forwarder waits when it is this many bundles ahead of a fold.
CLAIM_WITHIN = 30.0
LOOK_EVERY = 0.1

Held = Callable[[], dict[int, IncidentFold]]  # The key is the partition of `cluster-changes`.


async def forward(settings: Settings, producer: Producer, partitions: int, held: Held) -> None:
    while True:
        if held():
            await _Run(settings, producer, partitions, held).run()
        await asyncio.sleep(LOOK_EVERY)


class _Run:
    def __init__(self, settings: Settings, producer: Producer, partitions: int, held: Held) -> None:
        self._settings = settings
        self._producer = producer
        self._partitions = partitions
        self._held = held
        self._folds = held()
        self._sender = uuid.uuid4().hex[:16]
        self._sequences = dict.fromkeys(self._folds, -1)
        self._unsent = defaultdict[int, list[ForwardedState]](list)
        self._unsent_bytes = 0
        self._known_until = 0.0
        self._reader: StateReader | None = None

    async def run(self) -> None:
        if not await self._claim():
            return
        folds = self._folds.values()
        # An incident may have come and gone while no correlator ran, so the steps since then are replayed.
        since = min(fold.state.known_until for fold in folds)
        keys = chain.from_iterable(fold.keys() for fold in folds)
        self._reader = StateReader(self._settings, self._add, self._is_ours, held=keys, since=since)
        await together(self._reader.run(), self._until_refused())

    async def _claim(self) -> bool:
        await self._send(None)
        give_up_at = time.monotonic() + CLAIM_WITHIN
        while self._has_the_same_folds() and time.monotonic() < give_up_at:
            if self._is_listened_to():
                return True
            await asyncio.sleep(LOOK_EVERY)
        return False

    def _has_the_same_folds(self) -> bool:
        return self._held() == self._folds

    def _is_listened_to(self) -> bool:
        return all(fold.state.sender == self._sender for fold in self._folds.values())

    async def _until_refused(self) -> None:
        while self._has_the_same_folds() and self._is_listened_to():  # noqa: ASYNC110 - the folds are pure, and tell nobody
            await asyncio.sleep(LOOK_EVERY)

    def _partition_of(self, cluster: str) -> int:
        return partition_of(cluster.encode(), self._partitions)

    def _is_ours(self, cluster: str) -> bool:
        return self._partition_of(cluster) in self._folds

    async def _add(self, updates: list[Update]) -> None:
        assert self._reader is not None
        for key, record, at in updates:
            state = ForwardedState(key.encode().decode(), at, record)
            self._unsent[self._partition_of(key.cluster)].append(state)
            self._unsent_bytes += len(json.encode(state))
            if self._unsent_bytes >= BUNDLE_BYTES:
                await self._send(None)
        known_until = self._reader.folded_until
        if known_until and abs(known_until - self._known_until) >= REVIEW_EVERY / 2:
            self._known_until = known_until
            await self._send(known_until)

    async def _send(self, known_until: float | None) -> None:
        messages = []
        for number in self._folds:
            self._sequences[number] += 1
            bundle = StateBundle(self._sender, self._sequences[number], self._unsent.pop(number, []), known_until)
            messages.append(Message("cluster-changes", None, json.encode(bundle), number))
        self._unsent_bytes = 0
        await self._producer.deliver(messages)
        # Otherwise a backlog would be copied faster than it is folded, and would wait in this process's memory.
        give_up_at = time.monotonic() + CLAIM_WITHIN
        while self._is_far_ahead() and time.monotonic() < give_up_at:  # noqa: ASYNC110 - as above
            await asyncio.sleep(LOOK_EVERY)

    def _is_far_ahead(self) -> bool:
        return any(
            sent - self._folds[number].state.sequence > MOST_UNFOLDED for number, sent in self._sequences.items()
        )
