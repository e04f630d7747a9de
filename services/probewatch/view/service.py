"""Copies the agents' snapshots from `readiness` to the cluster-wide Redis. It has no state of its own.

Every replica reads every snapshot, and the first to claim one in Redis writes it. The others look again a moment later,
and write it if that has not been done. So replicas share the work, and one that dies delays an answer by that moment.
"""

import asyncio
import time
from collections import OrderedDict

from probewatch.adapters.kafka.dead_letters import dead_letter, reason_for
from probewatch.adapters.kafka.follower import Follower
from probewatch.adapters.kafka.producer import Producer
from probewatch.adapters.kafka.reader import Stored
from probewatch.adapters.redis.updates import read_snapshot
from probewatch.adapters.redis.view import ViewWriter
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.memory import collect_garbage_rarely
from probewatch.runtime.service import together
from probewatch.settings import Settings
from probewatch.view.backlog import Backlog, Place, Waiting

WRITERS = 3  # Several writes are under way at once, so that Redis and this process work at the same time.
CLAIMED_AT_ONCE = 25
CLAIM_LIFE = 2.0


class View:
    def __init__(self, settings: Settings, writer: ViewWriter, producer: Producer) -> None:
        self._settings = settings
        self._writer = writer
        self._producer = producer
        self._redis = Dependency("redis")
        self._backlog = Backlog()
        self._being_written: list[float] = []  # This has the `since` of each group that a writer has taken.
        # Other replicas have claimed these. Each has when to look again, and a node's later snapshot replaces it.
        self._left_to_others = OrderedDict[Place, tuple[float, Waiting]]()

    async def run(self) -> None:
        metrics.LAG.labels("readiness").set_function(self._lag)
        writers = (self._keep_copying() for _ in range(WRITERS))
        since = time.time() - self._settings.cluster_lease
        follower = Follower(self._settings, "readiness", self._queue, since=since, dependency=self._producer.dependency)
        await together(follower.run(), self._keep_checking_on_others(), *writers)

    def _lag(self) -> float:
        """The age of the oldest snapshot that is not yet in Redis."""
        now = time.time()
        return now - min(now, self._backlog.waiting_since or now, *self._being_written)

    async def _queue(self, records: list[Stored]) -> None:
        for record in records:
            await self._backlog.put(record)

    async def _keep_copying(self) -> None:
        while True:
            group = await self._backlog.take(CLAIMED_AT_ONCE)
            self._being_written.append(group[0].since)
            for waiting, writer in zip(group, await self._claim(group), strict=True):
                self._left_to_others.pop(waiting.place, None)
                if writer == "another":
                    self._left_to_others[waiting.place] = (time.monotonic() + CLAIM_LIFE, waiting)
                elif writer == "you":
                    await self._copy_latest_usable(waiting)
            self._being_written.remove(group[0].since)

    async def _keep_checking_on_others(self) -> None:
        left = self._left_to_others
        while True:
            group: list[Waiting] = []
            while left and len(group) < CLAIMED_AT_ONCE and next(iter(left.values()))[0] <= time.monotonic():
                group.append(left.popitem(last=False)[1][1])
            if not group:
                await asyncio.sleep(CLAIM_LIFE / 4)
                continue
            for waiting, writer in zip(group, await self._claim(group), strict=True):
                if writer != "nobody":  # A claim that still stands is that of a replica whose clock is ahead.
                    await self._copy_latest_usable(waiting)

    async def _claim(self, group: list[Waiting]) -> list[str]:
        snapshots = [(*waiting.place, max(waiting.by_version)) for waiting in group]
        return await self._redis.retry(lambda: self._writer.claim(snapshots, time.time() + CLAIM_LIFE))

    async def _copy_latest_usable(self, waiting: Waiting) -> None:
        for _, record in sorted(waiting.by_version.items(), reverse=True):
            try:
                await self._copy(record)
            except (ValueError, OverflowError) as error:
                letter = dead_letter(self._settings.topic("readiness"), record, reason_for(error))
                await self._producer.deliver([letter])
            else:
                return

    async def _copy(self, record: Stored) -> None:
        snapshot = read_snapshot(record.value or b"")
        ahead_by = max(0, snapshot.sent - record.time)
        if snapshot.sent - ahead_by + self._settings.cluster_lease > time.time():
            await self._redis.retry(lambda: self._writer.copy(snapshot, ahead_by))


async def run(settings: Settings) -> None:
    collect_garbage_rarely()
    writer = ViewWriter(settings, settings.cluster_lease)
    try:
        async with Producer(settings) as producer:
            await View(settings, writer, producer).run()
    finally:
        await writer.aclose()
