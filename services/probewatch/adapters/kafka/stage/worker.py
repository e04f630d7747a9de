"""One worker of a stage: folds the partitions that faust assigns to it, and sends their clock ticks."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from contextlib import suppress

from probewatch.adapters.kafka.producer import Message, Producer
from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.adapters.kafka.stage.definition import Stage, StageFold
from probewatch.adapters.kafka.stage.partition import Partition
from probewatch.adapters.kafka.stage.stream import Seek, consume
from probewatch.contracts.batches import Tick
from probewatch.errors import ProbewatchError
from probewatch.runtime import metrics
from probewatch.runtime.memory import collect_garbage_rarely
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
MAX_QUEUED = 2000
STALLED_AFTER = 180.0
MOST_UNREAD_TICKS = 3
LONGEST_HAND_OVER = 10.0
LINGER = 0.2  # A short wait lets several outputs share a request.


class Worker:
    def __init__(self, settings: Settings, producer: Producer, stage: Stage) -> None:
        self._settings = settings
        self._producer = producer
        self._stage = stage
        self._queue: asyncio.Queue[Stored] = asyncio.Queue(MAX_QUEUED)
        self._assigned: set[int] = set()
        self._reassigned = asyncio.Event()
        self._partitions: dict[int, Partition] = {}
        self._round: asyncio.Task[None] | None = None
        self._unread_ticks = 0
        self._unread_ticks_of = Counter[int]()
        self._seeks: asyncio.Queue[Seek] = asyncio.Queue(MAX_QUEUED)
        self._folding = asyncio.Lock()

    def folds(self) -> dict[int, StageFold]:
        """Those of the partitions that this worker holds and has loaded."""
        return {number: each.contents for number, each in self._partitions.items() if number in self._assigned}

    async def run(self) -> None:
        collect_garbage_rarely()
        stream = self._producer.dependency.retry(
            lambda: consume(self._settings, self._stage, self._queue.put, self._assign, self._give_up, self._seeks)
        )
        try:
            await together(stream, self._fold(), self._tick())
        finally:
            if self._round:
                self._round.cancel()

    async def _give_up(self) -> None:
        """Saves every partition before another worker can load it. What is not saved, that worker sends again."""
        self._assigned = set()
        with suppress(ProbewatchError, TimeoutError):
            async with asyncio.timeout(LONGEST_HAND_OVER):
                # A state may be saved only once its outputs are acknowledged, and so never after a round has failed.
                if last := self._round:
                    await asyncio.wait([last])
                    if last.cancelled() or last.exception():
                        return
                async with self._folding:
                    await self._save()

    def _assign(self, partitions: set[int]) -> None:
        log.info("assigned partitions %s", sorted(partitions))
        self._assigned = partitions
        self._reassigned.set()

    async def _fold(self) -> None:
        while True:
            records = [await self._queue.get()]
            self._unread_ticks = 0
            await asyncio.sleep(LINGER if self._queue.qsize() < MAX_QUEUED // 2 else 0)
            records += [self._queue.get_nowait() for _ in range(self._queue.qsize())]
            self._round = asyncio.create_task(self._fold_round(records))
            await asyncio.shield(self._round)  # A stop lets the round end.

    async def _fold_round(self, records: list[Stored]) -> None:
        by_partition: dict[int, list[Stored]] = defaultdict(list)
        for record in records:
            by_partition[record.partition].append(record)
        async with self._folding:
            await self._fold_together(by_partition)
            topic = self._stage.input_topic
            metrics.CONSUMED.labels(topic).inc(len(records))
            metrics.LAG.labels(topic).set(max(0, time.time() - min(record.time for record in records)))
            await self._save()
        for number in by_partition:
            del self._unread_ticks_of[number]

    async def _fold_together(self, by_partition: dict[int, list[Stored]]) -> None:
        numbers = sorted(by_partition.keys() & self._assigned)
        await asyncio.gather(*(self._load(number) for number in self._assigned - self._partitions.keys()))
        messages = [each for number in numbers for each in await self._partitions[number].fold(by_partition[number])]
        await self._producer.deliver(messages)
        if table := self._stage.table:
            partitions = {number: self._partitions[number] for number in numbers}
            await table.write(
                {number: (each.contents, each.folded_until) for number, each in partitions.items() if each.folded_until}
            )

    async def _load(self, number: int) -> None:
        partition = Partition(self._settings, self._producer, self._stage, number)
        await self._producer.dependency.retry(partition.load)
        self._partitions[number] = partition

    async def _save(self) -> None:
        for number, partition in list(self._partitions.items()):
            moved = number not in self._assigned
            await partition.save(force=moved)
            if moved:
                del self._partitions[number]
                if self._stage.table:
                    self._stage.table.close(number)

    async def _tick(self) -> None:
        """Sends each partition its ticks. The first after an assignment makes the partition load and catch up."""
        tick = Tick().encode()
        topic = self._stage.input_topic
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reassigned.wait(), self._settings.tick_seconds)
            self._reassigned.clear()
            await self._producer.deliver([Message(topic, None, tick, number) for number in self._assigned])
            # Every tick comes back through the stream, so ticks that do not show that the stream is stuck.
            if self._assigned and self._queue.empty():
                self._unread_ticks += 1
            else:
                self._unread_ticks = 0
            if self._unread_ticks * self._settings.tick_seconds > STALLED_AFTER:
                raise ProbewatchError(
                    f"the stream has stopped, though Kafka takes its ticks; restart this {self._stage.name}"
                )
            if self._queue.empty() and not self._folding.locked():
                self._unread_ticks_of.update(self._assigned)
                await self._check_quiet_partitions()

    async def _check_quiet_partitions(self) -> None:
        """faust silently drops a record whose offset it has seen before, and a new topic has only such records."""
        for number in [number for number, ticks in self._unread_ticks_of.items() if ticks > MOST_UNREAD_TICKS]:
            del self._unread_ticks_of[number]
            async with self._folding:
                if number not in self._assigned:
                    continue
                if number in self._partitions:
                    await self._producer.dependency.retry(self._partitions[number].check_place)
                else:
                    await self._load(number)
                with suppress(asyncio.QueueFull):
                    self._seeks.put_nowait(Seek(number, self._partitions[number].checkpoint.offset))


async def check_topics(settings: Settings, stage: Stage) -> int:
    """Returns the number of the input's partitions."""
    async with Reader(settings, stage.input_topic) as inputs, Reader(settings, stage.state_topic) as states:
        if len(states.partitions) < len(inputs.partitions):
            raise ProbewatchError(f"{states.topic} has fewer partitions than {inputs.topic}: it needs one for each")
        return len(inputs.partitions)
