"""Follows a topic for as long as a service runs. Every such reader uses it, so all treat a loss in the same way.

It keeps a place, finds it again after an outage, and reports what Kafka has deleted or replaced meanwhile. A quiet
topic and an unreachable one look alike, so it also keeps asking where the topic ends. Once it has read up to an
answer, the time of that question is `known_until`.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import NamedTuple

from msgspec import Struct

from probewatch.adapters.kafka.reader import Reader, Stored
from probewatch.errors import ProbewatchError, UnavailableError
from probewatch.runtime import metrics
from probewatch.runtime.dependency import Dependency
from probewatch.runtime.service import together
from probewatch.settings import Settings

log = logging.getLogger("probewatch")
ASK_EVERY = 0.5
LONG_WAIT = 30.0  # The topic may have been created anew while the receiver took so long.

Receive = Callable[[list[Stored]], Awaitable[None]]


class Place(Struct):
    """It is saved, so a new field needs a default. The keys are partitions."""

    offsets: dict[int, int] = {}  # These are the next to read.
    latest_times: dict[int, float] = {}  # An old offset with a later time shows a topic that was created anew.


class _End(NamedTuple):
    asked_at: float
    offsets: dict[int, int]


class _LostPlaceError(Exception):
    """The place must be found again. It is no outage."""


class Follower:
    """`place` moves past records only when `receive` has returned, and `receive` is never interrupted by an outage.

    Where it has no place yet, it begins at `since`, or with the oldest record. With `in_order`, what was written before
    it connected is merged by time.
    """

    def __init__(
        self,
        settings: Settings,
        topic: str,
        receive: Receive,
        *,
        since: float | None = None,
        records_at_once: int = 500,
        in_order: bool = False,
        prefixed: bool = True,
        dependency: Dependency | None = None,
    ) -> None:
        self._settings = settings
        self._topic = topic
        self._receive = receive
        self._since = since
        self._records_at_once = records_at_once
        self._in_order = in_order
        self._prefixed = prefixed
        self._goals: list[_End] = []
        self._interruption: Exception | None = None
        self._rewound: set[int] = set()
        self.dependency = dependency or Dependency("kafka")
        self.place = Place()
        self.on_loss: Callable[[int], None] = lambda partition: None
        self.on_connect: Callable[[], None] = lambda: None
        self.caught_up = asyncio.Event()
        self.known_until = 0.0  # Every record that was written before this has been received.
        self.ends_at_connect: dict[int, int] = {}
        self.unread = 0

    async def run(self) -> None:
        await self.dependency.retry(self._follow)

    async def read_to_the_end(self) -> None:
        """For a command, which reads what is there and does not wait out an outage."""
        async with self._reader() as reader:
            end = await self._connect(reader)
            await self._read(reader, self._backlog(reader, end))
            self._note_read(end)

    def rewind(self, partition: int) -> None:
        """Reads the partition again from its start, as after a loss."""
        self._rewound.add(partition)
        self.reconnect()

    def reconnect(self) -> None:
        """It then finds its place again, and any new partitions."""
        self._interruption = self._interruption or _LostPlaceError()

    def is_rewinding(self, partition: int) -> bool:
        """Records that were fetched before `rewind` may still come."""
        return partition in self._rewound

    def _reader(self) -> Reader:
        return Reader(self._settings, self._topic, prefixed=self._prefixed)

    async def _follow(self) -> None:
        while True:
            try:
                async with self._reader() as reader:
                    end = await self._connect(reader)
                    self.dependency.works()
                    await together(self._keep_reading(reader, end), self._keep_asking(reader))
            except _LostPlaceError:
                await asyncio.sleep(ASK_EVERY)

    async def _connect(self, reader: Reader) -> _End:
        await self._find_place(reader)
        self._interruption = None
        end = _End(time.time(), await reader.ends())
        self.ends_at_connect = end.offsets
        self._goals = [end]
        self.on_connect()
        self._note_progress()
        return end

    async def _find_place(self, reader: Reader) -> None:
        place = self.place
        starts = await reader.starts()
        is_new = not place.offsets and self._since is not None
        firsts = await reader.offsets_at(self._since or 0) if is_new else starts
        for partition in place.offsets.keys() - starts.keys():  # The topic has come back with fewer partitions.
            del place.offsets[partition]
            place.latest_times.pop(partition, None)
            self._note_replaced(reader, partition)
        for partition, start in starts.items():
            known = place.offsets.setdefault(partition, firsts[partition])
            offset = await reader.resume_at(partition, known, place.latest_times.get(partition))
            if offset < known:
                place.offsets[partition] = offset
                self._note_replaced(reader, partition)
            self._skip_expired(reader, partition, start)
            if partition in self._rewound:
                place.offsets[partition] = start
                place.latest_times.pop(partition, None)
        self._rewound.clear()

    def _note_replaced(self, reader: Reader, partition: int) -> None:
        metrics.DROPPED.labels("replaced_input").inc()
        log.error("partition %d of %s was created anew or cut, so records may be lost", partition, reader.topic)
        self.on_loss(partition)

    def _skip_expired(self, reader: Reader, partition: int, start: int) -> None:
        expired = start - self.place.offsets[partition]
        if expired > 0:
            metrics.DROPPED.labels("expired_input").inc(expired)
            log.error("Kafka deleted partition %d of %s before it was read", partition, reader.topic)
            self.place.offsets[partition] = start
            self.on_loss(partition)

    def _backlog(self, reader: Reader, end: _End) -> AsyncIterator[list[Stored]]:
        read = reader.read_in_order if self._in_order else reader.read
        return read(dict(self.place.offsets), end.offsets)

    async def _keep_reading(self, reader: Reader, end: _End) -> None:
        if self._in_order:
            await self._read(reader, self._backlog(reader, end))
        await self._read(reader, reader.read(dict(self.place.offsets)), follows=True)

    async def _read(self, reader: Reader, fetches: AsyncIterator[list[Stored]], *, follows: bool = False) -> None:
        async with aclosing(fetches):  # type: ignore[type-var]
            async for records in fetches:
                await self._check_offsets(reader, records)
                for first in range(0, len(records), self._records_at_once):
                    await self._pass_on(records[first : first + self._records_at_once])
                if follows and self._interruption:
                    raise self._interruption
                if follows and self.unread and not records:
                    await self._skip_what_will_never_come(reader)

    async def _check_offsets(self, reader: Reader, records: list[Stored]) -> None:
        """aiokafka silently goes on with the oldest record that is left. A compacted topic has holes too."""
        expected = dict(self.place.offsets)
        with_holes = set()
        for record in records:
            if record.offset < expected[record.partition]:
                raise _LostPlaceError
            if record.offset > expected[record.partition]:
                with_holes.add(record.partition)
            expected[record.partition] = record.offset + 1
        if with_holes:
            for partition, start in (await reader.starts(with_holes)).items():
                self._skip_expired(reader, partition, start)

    async def _skip_what_will_never_come(self, reader: Reader) -> None:
        """A partition can end in records that were deleted, or in a transaction's marker."""
        starts = await reader.starts()
        for partition, position in (await reader.positions()).items():
            self._skip_expired(reader, partition, starts[partition])
            self.place.offsets[partition] = max(position, self.place.offsets[partition])
        self._note_progress()

    async def _pass_on(self, records: list[Stored]) -> None:
        began_at = time.monotonic()
        await self._receive(records)
        offsets = self.place.offsets
        latest_times = self.place.latest_times
        for partition, offset, stored_at, _, _ in records:
            offsets[partition] = max(offset + 1, offsets[partition])
            latest_times[partition] = max(stored_at, latest_times.get(partition, 0))
        self._note_progress()
        if time.monotonic() - began_at > LONG_WAIT:
            self.reconnect()
        await asyncio.sleep(0)  # Records that are already fetched would otherwise keep all other work waiting.

    async def _keep_asking(self, reader: Reader) -> None:
        """It leaves its errors to the reading task, which ends when that is safe."""
        try:
            while True:
                await asyncio.sleep(ASK_EVERY)
                offsets_before = dict(self.place.offsets)
                end = _End(time.time(), await reader.ends())
                if any(end.offsets[partition] < offset for partition, offset in offsets_before.items()):
                    raise UnavailableError(f"the offsets of {reader.topic} have gone backwards")
                if reader.has_gained_partitions:
                    self.reconnect()
                # A busy topic has always moved on, so the earliest end stays a goal until it has been reached.
                self._goals = [*self._goals[:1], end]
                self._note_progress()
        except ProbewatchError as error:
            self._interruption = error
            await asyncio.Event().wait()

    def _note_progress(self) -> None:
        while self._goals and not self._unread_before(self._goals[0]):
            self._note_read(self._goals.pop(0))
        self.unread = self._unread_before(self._goals[-1]) if self._goals else 0

    def _unread_before(self, end: _End) -> int:
        return sum(max(0, offset - self.place.offsets[partition]) for partition, offset in end.offsets.items())

    def _note_read(self, end: _End) -> None:
        self.known_until = end.asked_at
        self.caught_up.set()
