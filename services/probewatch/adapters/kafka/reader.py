"""Reads topics from given offsets, outside any consumer group."""

import asyncio
import heapq
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition

from probewatch.adapters.kafka import connection
from probewatch.errors import UnavailableError
from probewatch.runtime import metrics
from probewatch.settings import Settings

IDLE_CHECK = 5.0


class Stored(NamedTuple):
    partition: int
    offset: int
    time: float
    key: bytes | None
    value: bytes | None


class Reader:
    def __init__(self, settings: Settings, topic: str, *, prefixed: bool = True) -> None:
        self._settings = settings
        self._label = topic
        self.topic = settings.topic(topic) if prefixed else topic
        self.partitions: list[int] = []
        self._client: Any = None
        self._heard_at = 0.0

    async def __aenter__(self) -> "Reader":
        options = connection.client_options(self._settings)
        self._client = AIOKafkaConsumer(enable_auto_commit=False, auto_offset_reset="earliest", **options)
        try:
            async with connection.explained(self._settings), asyncio.timeout(connection.TIMEOUT):
                await self._client.start()
                count = await connection.partition_count(self._settings, self._client, self.topic)
        except BaseException:
            await connection.stop(self._client)
            raise
        self.partitions = list(range(count))
        return self

    async def __aexit__(self, *_: object) -> None:
        await connection.stop(self._client)

    @property
    def has_gained_partitions(self) -> bool:
        """It learns of them within the few minutes after which the client asks again."""
        return len(self._client.partitions_for_topic(self.topic) or ()) > len(self.partitions)

    async def starts(self, partitions: Iterable[int] | None = None) -> dict[int, int]:
        return await self._ask(self._client.beginning_offsets(self._topic_partitions(partitions)))

    async def ends(self, partitions: Iterable[int] | None = None) -> dict[int, int]:
        return await self._ask(self._client.end_offsets(self._topic_partitions(partitions)))

    async def offsets_at(self, since: float, partitions: Iterable[int] | None = None) -> dict[int, int]:
        """Where the records that were written from that time on begin."""
        ends = await self.ends(partitions)
        found = await self._ask(
            self._client.offsets_for_times(dict.fromkeys(self._topic_partitions(ends), max(0, int(since * 1000))))
        )
        return {partition: found[partition].offset if found[partition] else end for partition, end in ends.items()}

    async def positions(self) -> dict[int, int]:
        """Where `read` goes on in each partition that it follows."""
        return {each.partition: await self._position(each) for each in self._client.assignment()}

    async def resume_at(self, partition: int, offset: int, latest_time: float | None) -> int:
        """Where a reader goes on that has read up to `offset`, and no record stamped after `latest_time`.

        That is before `offset` only if the topic has been created anew or cut. Its new records may reach beyond
        `offset` by then, so they are recognised by their times.
        """
        if latest_time is not None:
            return min(offset, (await self.offsets_at(latest_time + 0.0015, [partition]))[partition])
        return 0 if (await self.ends([partition]))[partition] < offset else offset

    async def read(
        self, starts: Mapping[int, int], ends: Mapping[int, int] | None = None
    ) -> AsyncGenerator[list[Stored]]:
        """Without `ends` it follows for ever, and yields an empty list each second that nothing comes."""
        left = self._seek(starts, ends)
        while left:
            records = await self._fetch(left, ends)
            if ends is None:
                metrics.LAG.labels(self._label).set(max(0, time.time() - records[-1].time) if records else 0)
            yield records
            if ends:
                left = await self._unfinished(left, ends)

    async def read_in_order(self, starts: Mapping[int, int], ends: Mapping[int, int]) -> AsyncGenerator[list[Stored]]:
        """Merges the partitions by their records' times. It holds at most one fetch of each."""
        left = self._seek(starts, ends)
        waiting = {partition: deque[Stored]() for partition in left}
        while left:
            for record in await self._fetch([each for each in left if not waiting[each]], ends):
                waiting[record.partition].append(record)
            left = await self._unfinished(left, ends)
            if all(waiting[each] for each in left):
                yield _take_earliest(waiting, left)

    def _seek(self, starts: Mapping[int, int], ends: Mapping[int, int] | None) -> list[int]:
        """Returns the partitions that have something to read."""
        left = [partition for partition, start in starts.items() if ends is None or start < ends[partition]]
        self._client.assign(self._topic_partitions(left))
        for partition in left:
            self._client.seek(TopicPartition(self.topic, partition), starts[partition])
        self._heard_at = time.monotonic()
        return left

    async def _fetch(self, partitions: list[int], ends: Mapping[int, int] | None) -> list[Stored]:
        async with connection.explained(self._settings):
            fetched = await self._client.getmany(*self._topic_partitions(partitions), timeout_ms=1000, max_records=2000)
        records = [
            Stored(source.partition, record.offset, record.timestamp / 1000, record.key, record.value)
            for source, batch in fetched.items()
            for record in batch
            if ends is None or record.offset < ends[source.partition]
        ]
        if records:
            self._heard_at = time.monotonic()
            metrics.CONSUMED.labels(self._label).inc(len(records))
        elif time.monotonic() - self._heard_at > IDLE_CHECK:
            # aiokafka's consumer raises no error when its broker is gone, or when the end that it waits for is.
            actual_ends = await self.ends(partitions)
            if ends and any(end < ends[partition] for partition, end in actual_ends.items()):
                raise UnavailableError(f"{self.topic} was created anew or cut while it was being read")
            self._heard_at = time.monotonic()
        return records

    async def _unfinished(self, partitions: list[int], ends: Mapping[int, int]) -> list[int]:
        return [each for each in partitions if await self._position(TopicPartition(self.topic, each)) < ends[each]]

    async def _position(self, source: TopicPartition) -> int:
        async with connection.explained(self._settings), asyncio.timeout(connection.TIMEOUT):
            return int(await self._client.position(source))

    def _topic_partitions(self, partitions: Iterable[int] | None) -> list[TopicPartition]:
        return [TopicPartition(self.topic, each) for each in (self.partitions if partitions is None else partitions)]

    async def _ask(self, request: Any) -> dict[int, Any]:
        async with connection.explained(self._settings), asyncio.timeout(connection.TIMEOUT):
            return {source.partition: answer for source, answer in (await request).items()}


def _take_earliest(waiting: dict[int, deque[Stored]], unfinished: list[int]) -> list[Stored]:
    """Stops when an unfinished partition runs out, because its next record may be the earliest."""
    heads = sorted((records[0].time, partition) for partition, records in waiting.items() if records)
    taken = []
    while heads:
        _, partition = heapq.heappop(heads)
        taken.append(waiting[partition].popleft())
        if waiting[partition]:
            heapq.heappush(heads, (waiting[partition][0].time, partition))
        elif partition in unfinished:
            break
    return taken
